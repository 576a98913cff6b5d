"""Converts a plan into edits of the source files, and extracts the proofs that the edits remove."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from lean.analysis.graph import Node
from lean.analysis.outline import OutlineCache, TheoremSpan
from lean.cut.plan import Plan
from lean.package.workspace import normalize_line_endings
from lean.slot import Slot, format_placeholder
from lean.text import find_comment_end, find_crlf_offsets, find_whitespace_end

WINDOWS_DEVICE = re.compile(r"^(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)", re.IGNORECASE)


class Edit(NamedTuple):
    """Replaces a byte range of a file. Offsets count the file with LF line endings, as Lean does."""

    start: int
    stop: int
    text: str


@dataclass(frozen=True)
class Cut:
    slots: tuple[Slot, ...]
    """In the order of `Plan.nodes`, goals first. `proofs` has the same order."""
    proofs: tuple[str, ...]
    edits: dict[str, list[Edit]]
    removed: tuple[str, ...]
    """Full names of the lemmas that are removed with the proofs."""
    tactic_count: int


class Rewriter:
    def __init__(self, outlines: OutlineCache) -> None:
        self._built, self._outlines = outlines.compiled, outlines
        self._get_source = lru_cache(64)(self._read_source)

    def _read_source(self, module: str) -> tuple[bytes, list[int]]:
        text = normalize_line_endings((self._built.workspace.root / self._built.modules[module]).read_bytes())
        return text, [match.start() for match in re.finditer(b"\n", text)]

    def get_proof_text(self, module: str, span: TheoremSpan) -> str:
        return extract_proof_text(self._get_source(module)[0], span)

    def get_statement_text(self, module: str, span: TheoremSpan) -> str:
        return self._get_source(module)[0][span.start : span.statement_stop].decode()

    def build_cut(self, plan: Plan) -> Cut:
        spans = {node: self._outlines[node.module].spans[node.full_name] for node in plan.nodes}
        file_names = dict(zip(spans, assign_answer_filenames(node.name for node in spans), strict=True))
        edits: dict[str, set[Edit]] = defaultdict(set)
        for node, span in spans.items():
            edits[node.module].update(_create_edits(self._get_source(node.module)[0], span, file_names[node]))

        def create_slot(node: Node, span: TheoremSpan) -> Slot:
            newline_offsets = self._get_source(node.module)[1]
            added_line_count = sum(
                edit.text.count("\n")
                - (bisect_left(newline_offsets, edit.stop) - bisect_left(newline_offsets, edit.start))
                for edit in edits[node.module]
                if edit.stop <= span.start
            )
            return Slot(
                name=node.name,
                full_name=node.full_name,
                module=node.module,
                file=self._built.modules[node.module],
                line=bisect_left(newline_offsets, span.start) + 1 + added_line_count,
                answer_file=file_names[node],
                goal=node in plan.goals,
                statement=self.get_statement_text(node.module, span),
                group=span.group,
            )

        return Cut(
            slots=tuple(create_slot(node, span) for node, span in spans.items()),
            proofs=tuple(self.get_proof_text(node.module, span) for node, span in spans.items()),
            edits={self._built.modules[module]: sorted(module_edits) for module, module_edits in edits.items()},
            removed=tuple(part.full_name for node in spans for part in node.parts),
            tactic_count=sum(span.tactic_count for span in spans.values()),
        )


def assign_answer_filenames(names: Iterable[str]) -> list[str]:
    """Return a file name for each of `names`, valid and unique on every file system, even a case-insensitive one."""
    files, used_names = [], set()
    for name in names:
        stem = WINDOWS_DEVICE.sub(r"\1_", re.sub(r"[^A-Za-z0-9_.]+", "_", name)[:100].strip("._") or "theorem")
        file, number = f"{stem}.lean", 1
        while file.lower() in used_names:
            file = f"{stem}-{(number := number + 1)}.lean"
        used_names.add(file.lower())
        files.append(file)
    return files


def apply_edits(original: bytes, edits: Iterable[Edit]) -> bytes:
    """Apply `edits` to `original`. Every byte outside them is preserved, including line endings."""
    crlf_offsets = find_crlf_offsets(original)
    pieces, offset = [], 0
    for start, stop, text in edits:
        pieces += [original[offset : start + bisect_left(crlf_offsets, start)]]
        pieces += [text.replace("\n", "\r\n" if crlf_offsets else "\n").encode()]
        offset = stop + bisect_left(crlf_offsets, stop)
    return b"".join([*pieces, original[offset:]])


def _get_line_prefix(text: bytes, offset: int) -> str:
    return text[text.rfind(b"\n", 0, offset) + 1 : offset].decode()


def find_trailing_comment_end(text: bytes, stop: int, column: int) -> int:
    """Extend `stop` over a proof's trailing comments: on its last line, indented past `column`, or directly below."""
    comments_end = stop
    while (end := find_comment_end(text, start := find_whitespace_end(text, comments_end))) > start:
        newline_count = text.count(b"\n", comments_end, start)
        if comments_end == stop and (not newline_count or len(_get_line_prefix(text, start)) > column):
            stop = end
        elif newline_count > 1:
            break
        comments_end = end
    # An unindented comment directly above the next declaration belongs to that declaration.
    next_token_start = find_whitespace_end(text, comments_end)
    return (
        comments_end if next_token_start == len(text) or text.count(b"\n", comments_end, next_token_start) > 1 else stop
    )


def _find_proof_end(text: bytes, span: TheoremSpan) -> int:
    return find_trailing_comment_end(text, span.stop, len(_get_line_prefix(text, span.command_start)))


def extract_proof_text(text: bytes, span: TheoremSpan) -> str:
    """Return the proof with its comments, as an answer that parses to the same syntax as in the source file."""
    leading_text = text[span.statement_stop : span.body_start]
    if span.assign_start is not None:
        leading_text = text[span.statement_stop : span.assign_start] + text[span.assign_start + 2 : span.body_start]
    body = text[span.body_start : _find_proof_end(text, span)].decode()
    line_prefix = _get_line_prefix(text, span.body_start)
    indent = " " * len(line_prefix) if not span.can_dedent or (not line_prefix.strip() and "\n" in body) else ""
    leading_comments = leading_text.decode().strip()
    return (f"{leading_comments}\n" if leading_comments else "") + f"{indent}{body}\n"


def _create_edits(text: bytes, span: TheoremSpan, answer_file: str) -> list[Edit]:
    stop = _find_proof_end(text, span)
    edits = [Edit(span.statement_stop, stop, format_placeholder(answer_file))]
    if span.warning_as_error:
        # Not `set_option … in`: its scope would end the theorem's `local` attributes too.
        indent, end = " " * len(_get_line_prefix(text, span.command_start)), max(stop, span.command_stop)
        edits.append(Edit(span.command_start, span.command_start, f"set_option warningAsError false\n{indent}"))
        edits.append(Edit(end, end, f"\n{indent}set_option warningAsError true"))
    return edits
