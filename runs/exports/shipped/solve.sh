#!/usr/bin/env bash
set -euo pipefail
cp "$(dirname "${BASH_SOURCE[0]}")"/answers/*.lean /app/answers/
