#!/usr/bin/env bash
# Starts the app in the background, unless it is running, and shows its URL and first sign-in link.
set -euo pipefail
log=$THEOREMSMITH_DATA/serve.log

is_healthy() { curl -fs --noproxy '*' --output /dev/null "http://127.0.0.1:$PORT/health"; }

if ! is_healthy; then
    # In a new session, or closing this script's terminal would send it SIGHUP.
    setsid theoremsmith serve </dev/null >"$log" 2>&1 &
    server=$!
    echo "$server" >"$THEOREMSMITH_DATA/serve.pid"
    until is_healthy && grep -q "is running" "$log"; do
        if ! kill -0 "$server" 2>/dev/null; then
            cat "$log" >&2
            exit 1
        fi
        sleep 0.5
    done
fi
cat "$log"
