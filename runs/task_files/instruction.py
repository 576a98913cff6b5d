"""Renders a task's `instruction.md`, and `axioms.lean`, a script for cross-checking the axioms manually."""

import json
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from lean.slot import ALLOWED_AXIOMS

if TYPE_CHECKING:
    from runs.models import Slot, Task

GRADING_HINT = "Run `bash tests/run_test.sh` to grade your answers."
RULES = """\
## Rules

- An answer is what follows the statement: a term or a `by` block (a leading `:=` is fine), equations, or `where`
  fields, with any `termination_by`, `decreasing_by` and `where` lemmas. It is never a second command.
- It is checked at its theorem's position in the file. It may use everything declared before that position, including
  earlier slots.
- Only the files in `answers/` are graded. You may experiment in `environment/`, but do not change a statement.
- The proofs may depend only on the axioms {axioms}.
- These are rejected: `sorry`, `admit`, native evaluation (`native_decide`, `bv_decide`, `+native`), programs of your
  own (`run_tac`, `by_elab`, `unsafe`, `include_str`), and `debug.*` and `compiler.*` options.
- The reward is 1 when Lean's kernel accepts every slot, and 0 otherwise.
"""


def format_code_block(text: str) -> str:
    fence = "`" * max([3, *(len(backticks) + 1 for backticks in re.findall("`+", text))])
    return f"{fence}lean\n{text}\n{fence}"


def render_instruction(task: Task) -> str:
    build, slots = task.build, list(task.slots.all())
    package = "environment" + ("" if build.package == "." else f"/{build.package}")
    proof_count = "One proof has" if len(slots) == 1 else f"{len(slots)} proofs have"
    parts = [
        f"# Prove {', '.join(f'`{slot.name}`' for slot in slots if slot.goal)}",
        task.description.strip(),
        f"`{package}/` contains the Lean 4 package {build.repository.name} (toolchain `{build.toolchain}`). "
        f"{proof_count} been replaced by `sorry`. Write each missing proof into its answer file.",
        "## Slots",
    ]
    for slot in slots:
        parts += [
            f"### `{slot.name}` ({'goal' if slot.goal else 'helper'})",
            slot.description.strip(),
            format_code_block(slot.statement),
            f"- File: `environment/{slot.file}`, line {slot.line}\n- Answer file: `answers/{slot.answer_file}`",
        ]
    axioms = ", ".join(f"`{axiom}`" for axiom in ALLOWED_AXIOMS)
    parts += [RULES.format(axioms=axioms).strip(), GRADING_HINT]
    return "\n\n".join(filter(None, parts)).replace("\r\n", "\n") + "\n"


def relocate_instruction(text: str, root: str, grading_hint: str) -> str:
    """Prefix the `environment/` and `answers/` paths in `text` with `root`, and end it with `grading_hint`."""
    code_block_or_path = re.compile(r"^(```+)lean$.*?^\1$|`(?=(?:environment|answers)/)", re.MULTILINE | re.DOTALL)
    relocated_text = code_block_or_path.sub(lambda match: match[0] if match[1] else f"`{root}", text)
    return f"{relocated_text.rstrip().removesuffix(GRADING_HINT)}{grading_hint}".rstrip() + "\n"


def render_axioms_script(slots: Sequence[Slot]) -> str:
    imports = "".join(f"import {module}\n" for module in ["Lean", *sorted({slot.module for slot in slots})])
    names = ", ".join(json.dumps(slot.full_name, ensure_ascii=False) for slot in slots)
    return (
        f"{imports}\n-- Prints each slot's axioms. Run it on the copy that apply_answers.py writes.\n"
        f"run_cmd for name in [{names}] do\n"
        '  Lean.logInfo m!"{name} rests on {← Lean.collectAxioms name.toName}"\n'
    )
