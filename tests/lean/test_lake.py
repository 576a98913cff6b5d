import pytest

from lean.errors import InfrastructureError, InputError
from lean.package.lake import BuildFailedError, Lake
from tests.support.cli import write_package

# This module finishes after the failing one, and logs 100 lines.
VERBOSE_MODULE = '#eval show IO _ from do IO.sleep 1500; for n in List.range 100 do IO.println s!"line {n}"\n'


def build_with_module(toolchain, root, source):
    write_package(
        root, "import Tiny.Bad\nimport Tiny.Verbose\n", **{"Tiny/Bad.lean": source, "Tiny/Verbose.lean": VERBOSE_MODULE}
    )
    Lake(toolchain, root, root).build_targets()


def test_build_error_is_reported_despite_later_output(toolchain, tmp_path):
    with pytest.raises(BuildFailedError, match=r"error: Tiny/Bad\.lean:1:25: Type mismatch\n  trivial\n") as raised:
        build_with_module(toolchain, tmp_path, "theorem wrong : 1 = 2 := trivial\n")
    assert "line 9" not in str(raised.value)


def test_killed_compiler_is_an_infrastructure_error(toolchain, tmp_path):
    source = (
        '#eval show IO _ from do IO.Process.run { cmd := "sh", args := #["-c", s!"kill -9 {← IO.Process.getPID}"] }\n'
    )
    with pytest.raises(InfrastructureError, match="killed by a signal"):
        build_with_module(toolchain, tmp_path, source)


def test_fetch_reports_the_line_of_invalid_utf8_in_a_lakefile(toolchain, tmp_path):
    (tmp_path / "lakefile.toml").write_bytes(b'name = "tiny"\n# caf\xe9\n')
    with pytest.raises(InputError, match=r"^lakefile\.toml, line 2: "):
        Lake(toolchain, tmp_path, tmp_path).fetch_dependencies(local_remotes=False)
