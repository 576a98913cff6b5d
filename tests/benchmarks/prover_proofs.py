"""The tactic proofs of a package that is already built, each split into its top-level steps."""

import re
import tempfile
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from lean.analysis.outline import OutlineCache, TheoremSpan
from lean.package.build import CompiledPackage, get_module_name
from lean.package.workspace import Workspace, normalize_line_endings
from lean.text import find_next_token
from lean.toolchain.find import read_pin
from lean.toolchain.install import obtain

CONTINUATION = re.compile(r"\||<;>|[)\]}⟩]|--|then\b|else\b")


@dataclass(frozen=True)
class TacticProof:
    module: str
    span: TheoremSpan
    steps: list[str]


def open_compiled_package(root: Path, globs: list[str]) -> CompiledPackage:
    """Load the modules that match `globs` from the build in `root`, read-only."""
    root = root.resolve()
    olean_directory = root / ".lake/build/lib/lean"
    sources = (
        olean.relative_to(olean_directory).with_suffix(".lean") for olean in sorted(olean_directory.rglob("*.olean"))
    )
    modules = {get_module_name(source): source.as_posix() for source in sources if (root / source).is_file()}
    modules = {name: file for name, file in modules.items() if any(fnmatchcase(name, glob) for glob in globs)}
    search_path = (olean_directory, *root.glob(".lake/packages/*/.lake/build/lib/lean"))
    return CompiledPackage(Workspace(obtain(read_pin(root)), root, root, search_path), modules, frozenset(modules))


def read_module_source(compiled: CompiledPackage, module: str) -> bytes:
    return normalize_line_endings((compiled.workspace.root / compiled.modules[module]).read_bytes())


def find_tactic_proofs(compiled: CompiledPackage) -> list[TacticProof]:
    """Return every theorem of `compiled` proved by one `by` block, with no `where` or termination clause."""
    modules = [
        module
        for module in compiled.modules
        if re.search(rb"\b(theorem|lemma)\s", read_module_source(compiled, module))
    ]
    proofs = []
    with tempfile.TemporaryDirectory() as directory:
        outlines = OutlineCache(compiled, Path(directory), timeout=900)
        outlines.prefetch_outlines(modules)
        for module in modules:
            source = read_module_source(compiled, module)
            for span in outlines[module].spans.values():
                body = source[span.body_start : span.stop]
                if re.match(rb"by\s", body) and not re.search(rb"\b(where|termination_by|decreasing_by)\b", body):
                    proofs.append(
                        TacticProof(
                            module, span, _split_steps(source, find_next_token(source, span.body_start + 2), span.stop)
                        )
                    )
    return proofs


def _split_steps(source: bytes, start: int, stop: int) -> list[str]:
    """Split `source[start:stop]` at each line in the first tactic's column, preserving indentation."""
    indent = " " * len(source[source.rfind(b"\n", 0, start) + 1 : start].decode())
    first_line, *lines = source[start:stop].decode().split("\n")
    steps, is_nested = [indent + first_line], False
    for line in lines:
        starts_step = (
            line.startswith(indent) and line[len(indent) :][:1].strip() and not CONTINUATION.match(line.lstrip())
        )
        # A block that opens in the same column includes all remaining lines.
        is_nested = is_nested or bool(starts_step and steps[-1].endswith(("=>", " by", " then", " else")))
        if starts_step and not is_nested and not steps[-1].endswith(("<;>", ",", ":=")):
            steps.append(line)
        else:
            steps[-1] += "\n" + line
    return steps
