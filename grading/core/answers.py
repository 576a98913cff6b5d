"""Reads a solver's answers from files or text, and rejects those that need no elaboration."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Union

from grading.core.verdict import Reason
from lean.errors import InputError
from lean.slot import Slot
from lean.text import find_next_token, starts_value

MAX_ANSWER_BYTES = 1 << 20
MAX_SOURCE_BYTES = 64 << 20


@dataclass(frozen=True)
class RejectedAnswer:
    reason: Reason
    detail: str


Answer = Union[str, RejectedAnswer]
Answers = Mapping[str, Answer]
"""Keyed by answer file name."""

OVERSIZED_ANSWER = RejectedAnswer(Reason.UNREADABLE_ANSWER, f"The answer is larger than {MAX_ANSWER_BYTES >> 20} MB.")
MISSING_ANSWER = RejectedAnswer(Reason.MISSING_ANSWER, "There is no answer.")


def normalize_answer(answer: Answer | None) -> Answer:
    """Return `answer` without a BOM, CRLF line endings or trailing whitespace, or the reason to reject it."""
    if not isinstance(answer, str):
        return answer or MISSING_ANSWER
    if len(answer) > MAX_ANSWER_BYTES or len(data := answer.encode(errors="replace")) > MAX_ANSWER_BYTES:
        return OVERSIZED_ANSWER
    data = data.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").rstrip()
    body = data[find_next_token(data) :]
    if not body:
        return RejectedAnswer(Reason.MISSING_ANSWER, "The answer is empty.")
    if body == b"sorry":
        return RejectedAnswer(Reason.SORRY, "The answer is still `sorry`.")
    return data.decode()


def normalize_answers(answers: object, answer_files: Sequence[str]) -> dict[str, Answer]:
    """Return `answers` keyed by answer file. A key may be `X.lean` or `answers/X.lean`, with or without `./`.

    Raises InputError for a key that names no slot, for two keys that name one slot, and for a wrong type.
    """
    hint = f"The valid keys are {', '.join(answer_files)}."
    if not isinstance(answers, Mapping):
        raise InputError(f"answers must map answer files to text, but is of type {type(answers).__name__}. {hint}")
    keys: dict[str, str] = {}
    for key, answer in answers.items():
        answer_file = str(PurePosixPath(key)).removeprefix("answers/") if isinstance(key, str) else None
        if answer_file is None or answer_file not in answer_files:
            raise InputError(f"The answer key {key!r:.200} names no slot. {hint}")
        if answer_file in keys:
            raise InputError(f"The answer keys {keys[answer_file]!r:.200} and {key!r:.200} name the same slot. {hint}")
        if not isinstance(answer, (str, RejectedAnswer)):
            raise InputError(f"The answer for {key!r:.200} must be a string, but is of type {type(answer).__name__}.")
        keys[answer_file] = key
    return {answer_file: answers[key] for answer_file, key in keys.items()}


def resolve_answers_directory(directory: Path, workspace: Path | None) -> Path:
    """Validate the value of `--answers`, and return the directory to read. Raises InputError.

    `workspace`/answers is exempt: the solver controls it, and must not be able to turn reward 0 into an error.
    """
    if workspace and directory.name == "answers" and directory.parent.resolve() == workspace.resolve():
        return directory
    if not directory.is_dir():
        raise InputError(f"--answers {directory} is not a directory.")
    if not os.access(directory, os.X_OK):
        raise InputError(f"--answers {directory} is not readable.")
    if (directory / "instruction.md").is_file() and (directory / "environment").is_dir():
        raise InputError(f"--answers {directory} is a task directory. Its answers are in {directory / 'answers'}.")
    return directory.resolve()


def read_answers(directory: Path, slots: Iterable[Slot], environment: Path | None = None) -> dict[str, Answer]:
    """Read the answer files in `directory`. A slot whose statement was edited in `environment` is rejected."""
    answers: dict[str, Answer] = {}
    for slot in slots:
        if environment and _is_statement_edited(environment / slot.file, slot.statement):
            answers[slot.answer_file] = RejectedAnswer(
                Reason.STATEMENT_EDITED, f"Its statement was changed in {slot.file}."
            )
        else:
            answers[slot.answer_file] = _read_answer(directory / slot.answer_file)
    return answers


def _read_answer(path: Path) -> Answer:
    if not os.path.lexists(path):
        return MISSING_ANSWER
    if path.parent.is_symlink() or (data := _read_regular_file(path, MAX_ANSWER_BYTES)) is None:
        return RejectedAnswer(
            Reason.UNREADABLE_ANSWER, "An answer must be a regular file in a regular directory, not a symlink."
        )
    try:
        return OVERSIZED_ANSWER if len(data) > MAX_ANSWER_BYTES else data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        return RejectedAnswer(Reason.UNREADABLE_ANSWER, f"Line {line} of the answer is not UTF-8 text.")


def _read_regular_file(path: Path, max_bytes: int) -> bytes | None:
    """Read at most `max_bytes` + 1 bytes. Return None for a symlink, a FIFO or any other non-regular file."""
    try:
        if not stat.S_ISREG(path.lstat().st_mode):
            return None
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return file.read(min(max_bytes, os.fstat(file.fileno()).st_size) + 1)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None


def _is_statement_edited(path: Path, statement: str) -> bool:
    """Return whether `path` lacks `statement`. Diagnostic only: the proof is checked against the sealed copy."""
    if (text := _read_regular_file(path, MAX_SOURCE_BYTES)) is None:
        return False
    tokens = statement.encode().split()
    pattern = rb"\s+".join(map(re.escape, tokens))
    return not any(starts_value(text, match.end()) for match in re.finditer(pattern, text))
