"""The options and results of runs. The field names are stored, and are keys of the API and of `--json`."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

from lean.errors import InputError


@dataclass(frozen=True)
class SourceVersion:
    """With a source, this selects a `Build`. An empty field means the repository's default."""

    rev: str = ""
    package: str = ""
    toolchain: str = ""


DEFAULT_VERSION = SourceVersion()


@dataclass(frozen=True)
class ForgeOptions:
    theorems: tuple[str, ...] = ()
    """The names of the goals. If empty, the model or the ranking chooses them."""


@dataclass(frozen=True)
class MiningOptions:
    module: str = ""
    """A glob. A plain name matches that module and its submodules."""
    name: str = ""
    min_lines: int | None = None
    """The minimum line count of the goal's proof."""
    max_lines: int | None = None
    min_helpers: int | None = None
    max_helpers: int | None = None
    limit: int | None = None
    """The size of the random sample, which `seed` determines."""
    seed: int = 0
    audit: int | None = None
    """How many tasks are also verified by a full rebuild. None selects a few that are cheap to rebuild."""
    screen: bool = True

    def __post_init__(self) -> None:
        for field in fields(self):
            if field.name != "seed" and isinstance(value := getattr(self, field.name), int) and value < 0:
                raise InputError(f"{field.name.replace('_', '-')} cannot be negative.")


type RunOptions = ForgeOptions | MiningOptions


@dataclass(frozen=True)
class ForgeResult:
    """A field is None until a stage has determined it."""

    task: str | None
    goals: list[tuple[str, str]] | None
    goals_note: str | None
    description_note: str | None


@dataclass(frozen=True)
class MiningResult:
    """The fields are None until the select stage has finished."""

    theorems: int | None
    tasks: int | None
    skipped: Mapping[str, int] | None
    """The number of theorems, by skip reason."""
