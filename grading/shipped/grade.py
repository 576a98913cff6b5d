"""Grades this task's answers, writes reward.txt and report.json, and prints REWARD=0 or REWARD=1 last."""

from __future__ import annotations

import argparse
import json
import os
import sys
import traceback
from pathlib import Path

TESTS_DIRECTORY = Path(__file__).resolve().parent
sys.dont_write_bytecode = True  # tests/ is hashed, so no .pyc file may be written there
sys.path.insert(0, str(TESTS_DIRECTORY / "grader"))


def get_log_directory() -> Path:
    if configured_path := os.environ.get("THEOREMSMITH_LOGS"):
        return Path(configured_path)
    return Path("/logs/verifier") if os.access("/logs/verifier", os.W_OK) else TESTS_DIRECTORY.parent / "logs"


def grade_task(options: argparse.Namespace) -> int:
    from grading.core.answers import read_answers, resolve_answers_directory
    from grading.core.folder import TaskFolder
    from grading.core.pool import Pool
    from grading.core.selftest import ensure_self_test_passed
    from grading.core.verdict import format_verdict
    from lean.context import ExecutionContext
    from lean.errors import InputError
    from lean.toolchain.find import require_toolchain

    log_directory = get_log_directory()
    for stale_name in ("reward.txt", "reward.json", "report.json"):
        (log_directory / stale_name).unlink(missing_ok=True)
    if not options.workspace.is_dir():
        raise InputError(f"--workspace {options.workspace} is not a directory.")
    answers_directory = resolve_answers_directory(options.answers or options.workspace / "answers", options.workspace)
    task, context = TaskFolder(TESTS_DIRECTORY), ExecutionContext(log=lambda line: print(line, file=sys.stderr))
    problem = task.problem(require_toolchain(task.pin), context)
    if options.prepare:
        ensure_self_test_passed(problem.workspace.toolchain, context)
        return 0
    environment = options.environment or options.workspace / "environment"
    with Pool() as pool:
        verdict = pool.grade_answers(problem, read_answers(answers_directory, task.slots, environment), context)
    log_directory.mkdir(parents=True, exist_ok=True)
    (log_directory / "report.json").write_text(json.dumps(verdict.to_json(), indent=2) + "\n", encoding="utf-8")
    (log_directory / "reward.txt").write_text(f"{verdict.reward}\n", encoding="utf-8")
    print(format_verdict(verdict.to_json()))
    return 1 - verdict.reward


def main() -> int:
    from lean.errors import SmithError
    from lean.host import configure_output_streams

    configure_output_streams()
    parser = argparse.ArgumentParser(prog="run_test.sh", description=__doc__)
    parser.add_argument(
        "--workspace",
        type=Path,
        default=TESTS_DIRECTORY.parent,
        help="the solver's directory, with answers/ and environment/",
    )
    parser.add_argument("--answers", type=Path, help="the directory to grade")
    parser.add_argument("--environment", type=Path, help="the directory to check for edited statements")
    parser.add_argument("--prepare", action="store_true", help="build the sealed copy and the grader, without grading")
    try:
        return grade_task(parser.parse_args())
    except (SmithError, OSError) as error:
        print(f"error: could not grade. {error}", file=sys.stderr)
    except KeyboardInterrupt:
        print("error: interrupted.", file=sys.stderr)
    return 2


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Exception:  # Python's default exit code is 1, which means reward 0
        traceback.print_exc()
        sys.exit(2)
