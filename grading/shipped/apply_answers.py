"""Writes a copy of the repository with the answers inserted, to cross-check with plain Lean. It does not grade."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

TESTS_DIRECTORY = Path(__file__).resolve().parent
sys.dont_write_bytecode = True  # tests/ is hashed, so no .pyc file may be written there
sys.path.insert(0, str(TESTS_DIRECTORY / "grader"))


def main() -> None:
    from grading.core.answers import normalize_answer, read_answers, resolve_answers_directory
    from grading.core.folder import TaskFolder
    from lean.errors import InputError
    from lean.host import configure_output_streams, create_directory_atomically
    from lean.slot import format_placeholder
    from lean.text import format_declaration_value

    configure_output_streams()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("copy", type=Path, help="the directory to create")
    parser.add_argument("--answers", type=Path, default=TESTS_DIRECTORY.parent / "answers")
    options = parser.parse_args()
    if options.copy.exists():
        parser.error(f"{options.copy} already exists")
    try:
        task = TaskFolder(TESTS_DIRECTORY)
        answers = read_answers(resolve_answers_directory(options.answers, TESTS_DIRECTORY.parent), task.slots)
    except InputError as error:
        parser.error(str(error))
    with create_directory_atomically(options.copy.resolve()) as root:
        task.extract_sources(root)
        for slot in task.slots:
            if isinstance(answer := normalize_answer(answers[slot.answer_file]), str):
                file = root / slot.file
                prefix, _, suffix = file.read_bytes().partition(format_placeholder(slot.answer_file).encode())
                # An answer must be indented at least as far as its theorem's keyword.
                start = prefix.rfind(slot.statement.partition("\n")[0].encode())
                indent = " " * (start - prefix.rfind(b"\n", 0, start) - 1)
                file.write_bytes(
                    prefix + f"{format_declaration_value(answer)}\n".replace("\n", f"\n{indent}").encode() + suffix
                )
            else:
                print(f"{slot.answer_file} is left as `sorry`: {answer.detail}", file=sys.stderr)
    modules = " ".join(sorted({f"+{slot.module}" for slot in task.slots}))
    axioms_script = TESTS_DIRECTORY / "axioms.lean"
    print(f"In {options.copy / task.package}, run: lake build {modules} && lake env lean {axioms_script}")


if __name__ == "__main__":
    main()
