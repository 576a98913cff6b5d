#!/usr/bin/env bash
# Prints the verifier's verdict on /app/answers for the agent, without recording a reward.
set -euo pipefail
logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT
THEOREMSMITH_LOGS=$logs THEOREMSMITH_ALLOW_UNCONFINED=1 bash "$(dirname "${BASH_SOURCE[0]}")/test.sh"
