#!/usr/bin/env bash
# Grades this task's answers/. Needs Python 3.9 or later and the task's Lean.
# Exits 0 for reward 1, 1 for reward 0, and 2 when it could not grade. See --help.
command -v python3 >/dev/null || { echo "error: the grader needs python3." >&2; exit 2; }
exec python3 -I -B "$(dirname "${BASH_SOURCE[0]}")/grade.py" "$@"
