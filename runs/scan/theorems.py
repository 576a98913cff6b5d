"""Parses theorems from Lean source text, without running Lean.

Only Lean's parser can always determine where a statement ends. In ambiguous cases `statement` is empty, so that it
never contains part of a proof.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass

NAME_PART_PATTERN = r"(?:«[^»\n]*»|[^\W\d][\w'!?]*)"
NAME_PATTERN = rf"{NAME_PART_PATTERN}(?:\.{NAME_PART_PATTERN})*"
MODIFIERS_PATTERN = r"(?:(?:private|protected|public|noncomputable|nonrec|meta|unsafe|partial)\s+)*"
ATTRIBUTES_PATTERN = r"(?:@\[(?:[^\[\]]|\[[^\[\]]*\])*\]\s*)?"
COMMAND_PATTERN = re.compile(
    rf"(?m)^(?P<indent>[ \t]*+)(?:(?:open|set_option|variable|include|omit)\b[^\n]*?\sin[ \t]+)?{ATTRIBUTES_PATTERN}"
    rf"(?P<modifiers>{MODIFIERS_PATTERN})(?:(?P<keyword>theorem|lemma)\s+(?P<name>{NAME_PATTERN})"
    rf"|(?P<scope>namespace|section|mutual|end|#exit)(?![\w'.!?])(?:[ \t]+(?P<label>{NAME_PATTERN}))?)"
)
NON_CODE_PATTERN = re.compile(
    r"""/-|--[^\n]*|«[^»\n]*»|(?<![\w'])(?:r(\#*)".*?"\1|'(?:\\.[^'\n]{0,5}|[^\\'])')|"(?:\\.|[^"\\])*+\"""", re.DOTALL
)
COMMENT_DELIMITER_PATTERN = re.compile(r"/-|-/")
CONTINUATION_PATTERN = re.compile(r"\||by\b|:=|where\b|termination_by\b|decreasing_by\b")
BRACKET_PAIRS = dict(zip("([{⟨⦃⟦", ")]}⟩⦄⟧", strict=True))
SIGNATURE_TOKEN_PATTERN = re.compile(
    r"[()\[\]{}⟨⟩⦃⦄⟦⟧↦λ]|:=|=>|(?<=\s)\|(?=\s)|(?<![\w'.])(?:where|fun|let(?:I|_fun|_delayed)?|haveI?|match|by|do)(?![\w'])"
)


@dataclass(frozen=True, slots=True)
class SourceTheorem:
    name: str
    is_private: bool
    line: int
    doc: str
    statement: str
    lines: int
    """The proof's line count."""
    identifiers: tuple[str, ...]
    """The distinct name components and keywords in the proof."""


def mask_non_code(text: str) -> tuple[str, dict[int, str]]:
    """Return `text` with comments and literals masked at the same offsets, and the doc comments by end offset."""
    segments, doc_comments, offset = [], {}, 0
    while match := NON_CODE_PATTERN.search(text, offset):
        start, stop = match.span()
        if match[0] == "/-":
            stop = _find_comment_end(text, start)
            if text.startswith("/--", start):
                doc_comments[stop] = text[start + 3 : stop - 2].strip()
        body = text[start:stop]
        if body[0] in "/-":
            body = "\n".join(" " * len(line) for line in body.split("\n"))
        elif body[0] != "«":
            body = "0" * len(body)
        segments += [text[offset:start], body]
        offset = stop
    return "".join([*segments, text[offset:]]), doc_comments


def _find_comment_end(text: str, start: int) -> int:
    depth = 0
    for delimiter in COMMENT_DELIMITER_PATTERN.finditer(text, start):
        if not (depth := depth + (1 if delimiter[0] == "/-" else -1)):
            return delimiter.end()
    return len(text)


def parse_theorems(text: str) -> Iterator[SourceTheorem]:
    code, doc_comments = mask_non_code(text)
    comments_by_offset = {_skip_whitespace(code, end): doc for end, doc in doc_comments.items()}
    scopes: list[str] = []  # one entry for each name that an `end` closes; "" for a section or `mutual`
    line, counted_offset = 1, 0
    for match in COMMAND_PATTERN.finditer(code):
        parts = re.findall(NAME_PART_PATTERN, match["label"] or match["name"] or "")
        if match["scope"] == "#exit":
            return
        if match["scope"] == "end":
            del scopes[-(len(parts) or 1) :]
        elif match["scope"]:
            scopes += parts if match["scope"] == "namespace" else [""] * (len(parts) or 1)
        elif not _is_in_quotation(code, match.start()):
            start = match.start("keyword")
            line, counted_offset = line + text.count("\n", counted_offset, start), start
            # Measured in `text`, because a doc comment on the same line is whitespace in `code`.
            indent = len(match["indent"]) - len(text[match.start() : match.end("indent")].lstrip(" \t"))
            stop = _find_command_end(code, match.end(), indent)
            value_start = _find_value_start(code, match.end(), stop)
            proof = code[value_start or match.end() : stop].removeprefix(":=").strip()
            parts = parts[1:] if parts[0] == "_root_" else [*filter(None, scopes), *parts]
            yield SourceTheorem(
                name=".".join(map(_normalize_name_part, parts)),
                is_private="private" in match["modifiers"],
                line=line,
                doc=comments_by_offset.get(match.end("indent"), ""),
                statement=text[start : start + len(code[start:value_start].rstrip())] if value_start else "",
                lines=sum(bool(proof_line.strip()) for proof_line in re.sub(r"^by\s", "", proof).split("\n")),
                identifiers=tuple(map(sys.intern, set(re.findall(NAME_PART_PATTERN, proof)))),
            )


def _skip_whitespace(code: str, offset: int) -> int:
    match = re.compile(r"\S").search(code, offset)
    return match.start() if match else len(code)


def _is_in_quotation(code: str, offset: int) -> bool:
    """Return whether a syntax quotation opens directly before `offset`."""
    return code[max(offset - 200, 0) : offset].rstrip().endswith(("`(", "`(command|"))


def _normalize_name_part(part: str) -> str:
    return part[1:-1] if re.fullmatch(r"«[^\W\d][\w'!?]*»", part) else part


def _find_command_end(code: str, offset: int, indent: int) -> int:
    """Return the offset of the next line with at most `indent` indentation that does not continue the theorem."""
    for match in re.compile(rf"\n[ \t]{{0,{indent}}}(?=\S)").finditer(code, offset):
        if not CONTINUATION_PATTERN.match(code, match.end()):
            return match.start()
    return len(code)


def _find_value_start(code: str, start: int, stop: int) -> int | None:
    """Return the offset of the `:=`, the equations or the `where`, or None if it is ambiguous."""
    expected_brackets: list[str] = []
    lambda_depth = 0
    for match in SIGNATURE_TOKEN_PATTERN.finditer(code, start, stop):
        token = match[0]
        if token in BRACKET_PAIRS:
            expected_brackets.append(BRACKET_PAIRS[token])
        elif token in BRACKET_PAIRS.values():
            if not expected_brackets or expected_brackets.pop() != token:
                return None
        elif expected_brackets:
            continue
        elif token in (":=", "where", "|"):
            return None if lambda_depth else match.start()
        elif token in ("fun", "λ"):
            lambda_depth += 1
        elif token in ("=>", "↦") and lambda_depth:
            lambda_depth -= 1
        else:  # `let`, `match` and similar terms contain their own `:=` or `|`
            return None
    return None
