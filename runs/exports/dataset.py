"""Writes a Hugging Face dataset: JSON Lines splits, a separate file of original proofs, and a dataset card."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from string import Template
from typing import IO, TypedDict

from lean.slot import Slot
from runs.exports.items import ExportItem, Labels
from runs.models import Task
from runs.task_files.instruction import relocate_instruction

ORIGIN_COLUMNS = ("source", "commit", "licence", "toolchain")
REPLY_HINT = "Reply with the text of each answer file."
SOLUTIONS_FILE = "solutions/solutions.jsonl"
STRING, BOOLEAN = {"dtype": "string"}, {"dtype": "bool"}


class StatementRow(TypedDict):
    name: str
    goal: bool
    statement: str
    file: str
    line: int
    answer_file: str


class LabelRow(TypedDict):
    difficulty: str
    review: str
    tags: list[str]
    screened: bool
    trivial: bool
    leaked: bool
    duplicate_of: str


class TaskRow(TypedDict):
    id: str
    prompt: str
    statements: list[StatementRow]
    source: str
    commit: str
    licence: str
    toolchain: str
    labels: LabelRow


class AnswerRow(TypedDict):
    answer_file: str
    proof: str


class SolutionRow(TypedDict):
    id: str
    answers: list[AnswerRow]


def _build_features(**columns: Mapping[str, object]) -> list[dict[str, object]]:
    return [{"name": name, **column_type} for name, column_type in columns.items()]


# Declared explicitly, because type inference from the first rows fails if a list is empty in all of them.
STATEMENT_FEATURES = _build_features(
    name=STRING, goal=BOOLEAN, statement=STRING, file=STRING, line={"dtype": "int64"}, answer_file=STRING
)
LABEL_FEATURES = _build_features(
    difficulty=STRING, review=STRING, tags={"sequence": "string"}, screened=BOOLEAN, trivial=BOOLEAN, leaked=BOOLEAN,
    duplicate_of=STRING,
)  # fmt: skip
TASK_FEATURES = _build_features(
    id=STRING,
    prompt=STRING,
    statements={"list": STATEMENT_FEATURES},
    **dict.fromkeys(ORIGIN_COLUMNS, STRING),
    labels={"struct": LABEL_FEATURES},
)
SOLUTION_FEATURES = _build_features(id=STRING, answers={"list": _build_features(answer_file=STRING, proof=STRING)})


def write_dataset(items: Iterable[ExportItem], output_directory: Path, title: str) -> None:
    row_counts: Counter[str] = Counter()
    origin_counts: Counter[tuple[str, ...]] = Counter()
    with ExitStack() as stack:
        files: dict[str, IO[str]] = {}

        def append_row(name: str, row: TaskRow | SolutionRow) -> None:
            if name not in files:  # created on first use: `datasets` rejects an empty split
                (output_directory / name).parent.mkdir(exist_ok=True)
                files[name] = stack.enter_context((output_directory / name).open("w"))
            files[name].write(_encode_json_line(row) + "\n")
            row_counts[name] += 1

        for item in items:
            append_row(_get_split_path(item.labels.split), row := _build_task_row(item))
            origin_counts[row["source"], row["commit"], row["licence"], row["toolchain"]] += 1
            if answers := [AnswerRow(answer_file=name, proof=proof) for name, proof in item.proofs.items()]:
                append_row(SOLUTIONS_FILE, SolutionRow(id=item.id, answers=answers))
    (output_directory / "README.md").write_text(_render_card(title, row_counts, origin_counts))


def _get_split_path(split: str) -> str:
    return f"data/{split}.jsonl"


def _encode_json_line(value: object) -> str:
    """Also escape the characters that some parsers treat as line breaks, and those that YAML rejects."""
    text = json.dumps(value, ensure_ascii=False)
    return re.sub("[\x7f-\x9f\u2028\u2029\ufffe\uffff]", lambda match: f"\\u{ord(match[0]):04x}", text)


def _build_task_row(item: ExportItem) -> TaskRow:
    return TaskRow(
        id=item.id,
        prompt=relocate_instruction(item.instruction, "", REPLY_HINT),
        statements=[_build_statement_row(slot) for slot in item.slots],
        source=str(item.manifest.get("source") or ""),
        commit=str(item.manifest.get("commit") or ""),
        licence=str(item.manifest.get("licence") or ""),
        toolchain=item.manifest["toolchain"],
        labels=_build_label_row(item.labels),
    )


def _build_statement_row(slot: Slot) -> StatementRow:
    return StatementRow(
        name=slot.name,
        goal=slot.goal,
        statement=slot.statement,
        file=slot.file,
        line=slot.line,
        answer_file=slot.answer_file,
    )


def _build_label_row(labels: Labels) -> LabelRow:
    return LabelRow(
        difficulty=labels.difficulty,
        review=labels.review,
        tags=labels.tags,
        screened=labels.screened,
        trivial=labels.trivial,
        leaked=labels.leaked,
        duplicate_of=labels.duplicate_of,
    )


def _render_card(title: str, row_counts: Counter[str], origin_counts: Counter[tuple[str, ...]]) -> str:
    splits = {split: _get_split_path(split) for split in Task.Split.values if _get_split_path(split) in row_counts}
    configs = {
        "default": (splits, TASK_FEATURES),
        **({"solutions": ({"all_tasks": SOLUTIONS_FILE}, SOLUTION_FEATURES)} if row_counts[SOLUTIONS_FILE] else {}),
    }
    header = {
        "pretty_name": title,
        "license": sorted({origin[ORIGIN_COLUMNS.index("licence")].lower() or "unknown" for origin in origin_counts}),
        "tags": ["lean4", "theorem-proving"],
        "configs": [
            {"config_name": name, "data_files": [{"split": split, "path": path} for split, path in files.items()]}
            for name, (files, _) in configs.items()
        ],
        "dataset_info": [{"config_name": name, "features": features} for name, (_, features) in configs.items()],
    }
    return Template((Path(__file__).parent / "shipped/card.md").read_text()).substitute(
        header="\n".join(f"{key}: {_encode_json_line(value)}" for key, value in header.items()),
        title=_escape_markdown(title),
        files="\n".join(f"| `{name}` | {count} |" for name, count in sorted(row_counts.items())),
        origin_rows="\n".join(
            f"| {' | '.join(_escape_markdown(cell) or 'unknown' for cell in origin)} | {count} |"
            for origin, count in sorted(origin_counts.items())
        ),
    )


def _escape_markdown(text: str) -> str:
    """Return one line of Markdown that renders `text` literally."""
    return re.sub(r"[\\`*_\[\]<>|&#~$]", r"\\\g<0>", " ".join(text.split()))
