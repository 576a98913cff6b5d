#!/usr/bin/env bash
# Grades /app/answers. After a grader error it writes no reward, which Harbor reports as an error and not as 0.
set -euo pipefail
export THEOREMSMITH_LOGS="${THEOREMSMITH_LOGS:-/logs/verifier}"
rm -f "$THEOREMSMITH_LOGS/reward.txt" "$THEOREMSMITH_LOGS/reward.json"
exec python3 -I -B "$(dirname "${BASH_SOURCE[0]}")/image.py" grade
