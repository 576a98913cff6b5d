"""A slot: one theorem whose proof a solver must supply."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

ALLOWED_AXIOMS = ("propext", "Classical.choice", "Quot.sound")


@dataclass(frozen=True)
class Slot:
    name: str
    """The name as Lean prints it, without the private prefix."""
    full_name: str
    module: str
    file: str
    line: int
    """The line on which its statement starts in the cut file."""
    answer_file: str
    goal: bool
    statement: str
    group: tuple[str, ...]
    """The full names of the slots that share its command: itself, and the rest of a `mutual` block."""

    @classmethod
    def from_json(cls, payload: dict[str, Any]) -> Slot:
        fields = {name: payload[name] for name in cls.__dataclass_fields__}
        return cls(**{**fields, "group": tuple(fields["group"])})


@dataclass(frozen=True)
class ModuleCut:
    """The part of a task's cut in one module, by full names. Mirrors `ModuleCut` in `Common/Cut.lean`."""

    unproved: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()


def get_display_name(full_name: str) -> str:
    return re.sub(r"^_private\..*?\.0\.", "", full_name)


def split_cut_by_module(slots: Sequence[Slot], removed: Sequence[str]) -> dict[str, ModuleCut]:
    """`removed` lists the slots' local lemmas, which are deleted, and attribute-derived theorems, which are not."""

    def find_local_lemmas(owners: Sequence[Slot]) -> tuple[str, ...]:
        prefixes = tuple(f"{owner.name}." for owner in owners)
        return tuple(name for name in removed if get_display_name(name).startswith(prefixes))

    derived_theorems = sorted({*removed} - {*find_local_lemmas(slots)})
    slots_by_module: dict[str, list[Slot]] = {}
    for slot in slots:
        slots_by_module.setdefault(slot.module, []).append(slot)
    return {
        module: ModuleCut(
            (*sorted(slot.full_name for slot in module_slots), *derived_theorems), find_local_lemmas(module_slots)
        )
        for module, module_slots in slots_by_module.items()
    }


def format_placeholder(answer_file: str) -> str:
    """Return the text that replaces a cut proof."""
    return f" := sorry /- SLOT answers/{answer_file} -/"


def is_native_axiom(axiom: str) -> bool:
    """Return whether `axiom` makes Lean trust compiled code."""
    return axiom in ("Lean.ofReduceBool", "Lean.ofReduceNat", "Lean.trustCompiler") or "._native." in axiom
