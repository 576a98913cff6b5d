"""Copies a source tree as regular files. A symlink is followed only if its target is inside the tree."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from lean.context import ExecutionContext
from lean.package.build import list_source_files
from lean.package.lake import LAKEFILES
from runs.sources.git import check_repository_size

# `.env` contains secrets, and tasks may be published.
EXCLUDED_NAMES = {".git", ".lake", "lake-packages", ".env", ".venv", "__pycache__", ".DS_Store"}
LICENCE_PATTERNS = {
    "Apache-2.0": r"Apache License\s+Version 2\.0",
    "MIT": r"Permission is hereby granted, free of charge",
    "AGPL-3.0": r"^\s*GNU AFFERO GENERAL PUBLIC LICENSE\s+Version 3",
    "LGPL-3.0": r"^\s*GNU LESSER GENERAL PUBLIC LICENSE\s+Version 3",
    "GPL-3.0": r"^\s*GNU GENERAL PUBLIC LICENSE\s+Version 3",
    "GPL-2.0": r"^\s*GNU GENERAL PUBLIC LICENSE\s+Version 2",
    "MPL-2.0": r"Mozilla Public License,? Version 2\.0",
    "BSD-3-Clause": r"Redistribution and use in source[\s\S]*Neither the name",
    "BSD-2-Clause": r"Redistribution and use in source",
    "CC0-1.0": r"CC0 1\.0 Universal",
    "Unlicense": r"free and unencumbered software",
}


def collect_files(root: Path, git_files: list[str], context: ExecutionContext) -> dict[str, Path]:
    """Map each relative path in the copy to its resolved file. Use `git_files` if they include a lakefile."""
    if not any(Path(name).name in LAKEFILES for name in git_files):
        git_files = list_source_files(root)
    files: dict[str, Path] = {}
    total_size = 0

    def walk_entry(name: str, ancestors: tuple[Path, ...]) -> Iterator[tuple[str, Path]]:
        real_path = Path(os.path.realpath(root / name))
        if not real_path.is_relative_to(root):
            context.log(f"Skipped {name}: it links outside the repository")
        elif EXCLUDED_NAMES.isdisjoint((*Path(name).parts, *real_path.relative_to(root).parts)):
            if real_path.is_file():
                if ".olean" not in real_path.suffixes:  # build output outside `.lake` contains the cut proofs
                    yield name, real_path
            elif (
                real_path.is_dir()
                and real_path not in ancestors
                and not (root / name).parent.resolve().is_relative_to(real_path)
            ):
                for child in sorted(os.listdir(real_path)):
                    yield from walk_entry(f"{name}/{child}", (*ancestors, real_path))

    for entry in git_files:
        context.raise_if_cancelled()
        for name, real_path in walk_entry(entry, ()):
            files[name] = real_path
            # Counting at least one block per file also limits the file count.
            check_repository_size(total_size := total_size + max(real_path.stat().st_size, 4096))
    return files


def compute_tree_hash(files: dict[str, Path]) -> str:
    digest = hashlib.sha256()
    for name, real_path in sorted(files.items()):
        with real_path.open("rb") as file:
            digest.update(os.fsencode(name) + b"\0" + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def copy_files(files: dict[str, Path], output_directory: Path) -> None:
    for name, real_path in files.items():
        (output_directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(real_path, output_directory / name)
        (output_directory / name).chmod(0o755 if real_path.stat().st_mode & 0o100 else 0o644)


def detect_licence(root: Path, package: str) -> str:
    """Return an SPDX identifier, `other` for an unrecognized licence file, or "" if there is no such file."""
    for directory in (root / package, root):
        for file in sorted(directory.iterdir()):
            if re.match(r"licen[cs]e|copying|unlicense", file.name, re.IGNORECASE) and file.is_file():
                text = file.read_text(errors="replace")[:4000]
                return next((name for name, pattern in LICENCE_PATTERNS.items() if re.search(pattern, text)), "other")
    return ""
