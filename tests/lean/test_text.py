import random

import pytest

from lean.cut.rewrite import Edit, apply_edits, assign_answer_filenames, find_trailing_comment_end
from lean.errors import InputError
from lean.package.workspace import normalize_line_endings
from lean.text import decode_text, format_declaration_value


@pytest.mark.parametrize("data", ["α\nb\n".encode(), "α\r\nb\r\n".encode(), "α\r\nb\n".encode("utf-8-sig")])
def test_decode_text_removes_the_bom_and_converts_crlf(data):
    assert decode_text(data, "A.lean") == "α\nb\n"


@pytest.mark.parametrize(
    ("data", "expected_message"),
    [(b"\xef\xbb\xbfa\r\n\n\xe9\n", "line 3: byte 0xe9"), (b"\xff\xfea\0", "line 1: byte 0xff")],
    ids=["latin-1 after a BOM", "utf-16"],
)
def test_decode_text_reports_the_file_and_line_of_invalid_utf8(data, expected_message):
    with pytest.raises(InputError, match=rf"^A\.lean, {expected_message} is not valid UTF-8"):
        decode_text(data, "A.lean")


@pytest.mark.parametrize("answer", [":= rfl", "-- := \n/- /- a -/ -/ | 0 => rfl", "where\n  left := h"])
def test_format_declaration_value_adds_no_assignment_before_a_declaration_value(answer):
    assert format_declaration_value(answer) == "\n" + answer


@pytest.mark.parametrize("answer", ["by simp", "where_lemma h", "whereα", "-- | a\nrfl", "/- where"])
def test_format_declaration_value_adds_an_assignment_before_a_term(answer):
    assert format_declaration_value(answer) == " :=\n" + answer


@pytest.mark.parametrize(
    ("trailing", "remainder"),
    [
        (" -- same line", "\ntheorem next"),
        ("\n  -- indented\n\n  /- and\n more -/", "\n-- about the next\ntheorem next"),
        ("\n-- attached to the proof", "\n\ntheorem next"),
        ("", "\n\n-- a heading\n\ntheorem next"),
        ("", "\n  /-- a doc comment -/\n  theorem next"),
        ("\n-- at the end", ""),
    ],
)
def test_trailing_comments_are_removed_with_the_proof(trailing, remainder):
    assert find_trailing_comment_end(f"rfl{trailing}{remainder}".encode(), 3, 0) == 3 + len(trailing)


def test_apply_edits_preserves_other_bytes_with_mixed_line_endings():
    rng = random.Random(4)
    for _ in range(500):
        pieces = rng.choices([b"a", b"\n", b"\r\n", "𝔸".encode(), b" "], k=20)
        first, last = sorted(rng.sample(range(21), 2))
        start, stop = (len(normalize_line_endings(b"".join(pieces[:end]))) for end in (first, last))
        edited = apply_edits(b"".join(pieces), [Edit(start, stop, "X")])
        assert edited == b"".join([*pieces[:first], b"X", *pieces[last:]])


def test_answer_files_are_safe_and_distinct_on_every_system():
    rng = random.Random(5)
    names = ["".join(rng.choices(["a", "A", ".", "/", "'", "ε", "aux", "-2"], k=rng.randint(1, 3))) for _ in range(600)]
    files = assign_answer_filenames([*names, "x" * 500])
    assert len({file.casefold() for file in files}) == len(files)
    for file in files:
        assert file.isascii() and "/" not in file and len(file) < 120
        assert file[0].isalnum() and file.split(".")[0].lower() != "aux"
