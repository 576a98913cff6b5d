"""Decodes text files, and scans the little Lean syntax that Python needs: whitespace, comments and `:=`."""

from __future__ import annotations

import re
from pathlib import Path

from lean.errors import InputError

COMMENT_DELIMITER = re.compile(rb"/-|-/")
WHITESPACE = re.compile(rb"\s*")
VALUE_START = re.compile(rb":=|\|(?![|>])|where(?![\w'.!?\x80-\xff])")


def decode_text(data: bytes, filename: str | Path) -> str:
    """Decode a file that a user saved: UTF-8, with any BOM removed and CRLF converted to LF.

    Raise InputError, naming `filename` and the line, for invalid UTF-8. The result's offsets differ from those of
    `data`, so do not use it with Lean's byte offsets, nor for content that is hashed or copied.
    """
    try:
        return data.decode().removeprefix("\ufeff").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        line_number = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{filename}, line {line_number}: byte 0x{data[error.start]:02x} is not valid UTF-8. "
            "Save the file as UTF-8."
        ) from error


def find_crlf_offsets(data: bytes) -> list[int]:
    """Return the offset of each CRLF as Lean counts it, which is after converting CRLF to LF.

    Lean's `offset` is then `offset + bisect_left(crlf_offsets, offset)` in `data`.
    """
    return [match.start() - index for index, match in enumerate(re.finditer(b"\r\n", data))]


def find_comment_end(text: bytes, offset: int) -> int:
    """Return the end of the comment that starts at `offset`, or `offset` if none does. Doc comments do not count."""
    if text.startswith(b"--", offset):
        return end if (end := text.find(b"\n", offset)) >= 0 else len(text)
    if text.startswith(b"/-", offset) and not text.startswith((b"/--", b"/-!"), offset):
        depth = 0
        for delimiter in COMMENT_DELIMITER.finditer(text, offset):
            depth += 1 if delimiter[0] == b"/-" else -1
            if not depth:
                return delimiter.end()
    return offset


def find_whitespace_end(text: bytes, offset: int) -> int:
    """Return the end of the whitespace that starts at `offset`."""
    match = WHITESPACE.match(text, offset)
    return match.end() if match else offset


def find_next_token(text: bytes, offset: int = 0) -> int:
    """Return the offset of the first byte from `offset` on that is neither whitespace nor in a comment."""
    while (end := find_comment_end(text, offset := find_whitespace_end(text, offset))) > offset:
        offset = end
    return offset


def starts_value(text: bytes, offset: int = 0) -> bool:
    """Return whether the next token is `:=`, `where`, or the `|` of an equation."""
    return bool(VALUE_START.match(text, find_next_token(text, offset)))


def format_declaration_value(answer: str) -> str:
    """Return the text to append to a statement. `answer` starts on a new line, which preserves its column numbers."""
    return ("\n" if starts_value(answer.encode(errors="replace")) else " :=\n") + answer
