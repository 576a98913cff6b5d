"""A package with a git dependency and several files. Each proof contains a unique marker."""

import io
import zipfile

from tests.support.cli import LAKEFILE, commit_all, write_package, write_tree

MIDDLE_MODULE = """\
/- import Tiny.Absent -/
import Tiny.Lower
import Lean.Data.Position

theorem first (n : Nat) : double n = 2 * n := by
  have hush_first : double n = n + n := rfl
  rw [hush_first, Nat.two_mul]

theorem second (n : Nat) : n ≤ double n := by
  have hush_second : double n = n + n := rfl
  rw [hush_second]
  exact Nat.le_add_right n n
"""
ROOT_MODULE = """\
import Tiny.Middle

theorem third : 1 < double two := by
  have hush_third : double two = 4 := rfl
  rw [hush_third]
  decide
"""


def write_split_package(package_directory, remote_path):
    commit_all(write_tree(remote_path, {"lakefile.toml": LAKEFILE.replace("iny", "op"), "Top.lean": "def two := 2\n"}))
    files = {
        "lakefile.toml": f'{LAKEFILE}[[require]]\nname = "top"\ngit = "{remote_path.as_uri()}"\nrev = "main"\n',
        "Tiny/Lower.lean": "import Top\ndef double (n : Nat) : Nat := n + n\n",
        "Tiny/Middle.lean": MIDDLE_MODULE,
        "Tiny/Lean/Data/Position.lean": "-- This path has the same suffix as the core module Lean.Data.Position.\n",
        "LICENSE": "Permission is hereby granted, free of charge, to test this.\n",
    }
    return write_package(package_directory, ROOT_MODULE, **files)


def find_files_containing(marker, files):
    """Return the names of the files that contain `marker`, including members of zip files."""
    names = []
    for name, data in files.items():
        if name.endswith(".zip"):
            archive = zipfile.ZipFile(io.BytesIO(data))
            names += find_files_containing(
                marker, {f"{name}/{member}": archive.read(member) for member in archive.namelist()}
            )
        elif marker.encode() in data:
            names.append(name)
    return sorted(names)
