import pytest

from lean.errors import InfrastructureError
from lean.toolchain.find import find_toolchain
from lean.toolchain.install import obtain
from tests.support.cli import write_tree


def write_fake_toolchain(prefix, version):
    write_tree(prefix, {"bin/lean": "", "include/lean/version.h": f'#define LEAN_VERSION_STRING "{version}"\n'})
    (prefix / "bin/lean").chmod(0o755)
    return prefix


@pytest.fixture
def empty_machine(tmp_path, monkeypatch):
    """A machine with no Lean installed, whose conda channel is an empty local directory."""
    write_tree(tmp_path / "channel", {"noarch/repodata.json": "{}"})
    monkeypatch.delenv("THEOREMSMITH_LEAN", raising=False)
    monkeypatch.setenv("THEOREMSMITH_CONDA_CHANNEL", (tmp_path / "channel").as_uri())
    for name, directory in {"ELAN_HOME": "elan", "THEOREMSMITH_CACHE": "cache", "PATH": "path/bin"}.items():
        monkeypatch.setenv(name, str(tmp_path / directory))
    return tmp_path


def test_lookup_order_is_setting_then_elan_then_path(empty_machine, monkeypatch):
    pin = "leanprover/lean4:v4.20.0"
    assert find_toolchain(pin) is None
    assert write_fake_toolchain(empty_machine / "path", "4.20.0") == find_toolchain(pin).prefix
    assert (
        write_fake_toolchain(empty_machine / "elan/toolchains/leanprover--lean4---v4.20.0", "4.20.0")
        == find_toolchain(pin).prefix
    )
    monkeypatch.setenv("THEOREMSMITH_LEAN", str(write_fake_toolchain(empty_machine / "chosen", "4.20.0")))
    assert find_toolchain("leanprover/lean4:4.20.0").prefix == empty_machine / "chosen"


def test_release_matches_its_release_candidates_only(empty_machine):
    write_fake_toolchain(empty_machine / "path", "4.20.0")
    assert find_toolchain("leanprover/lean4:v4.20.0-rc2").version == "4.20.0"
    assert find_toolchain("leanprover/lean4:v4.20.1") is None
    write_fake_toolchain(empty_machine / "elan/toolchains/leanprover--lean4---v4.20.0-rc2", "4.20.0-rc2")
    assert find_toolchain("leanprover/lean4:v4.20.0-rc2").version == "4.20.0-rc2"


def test_missing_pin_is_installed_with_elan(empty_machine):
    prefix = empty_machine / "elan/toolchains/leanprover--lean4---v4.19.0"
    prefix.parent.mkdir(parents=True)
    staged_toolchain = write_fake_toolchain(empty_machine / "ready", "4.19.0")
    script = (
        f'#!/bin/sh\n[ "$*" = "toolchain install leanprover/lean4:v4.19.0" ] && /bin/mv {staged_toolchain} {prefix}\n'
    )
    (write_tree(empty_machine, {"elan/bin/elan": script}) / "elan/bin/elan").chmod(0o755)
    assert obtain("leanprover/lean4:v4.19.0").prefix == prefix


def test_unavailable_toolchain_error_names_the_install_command(empty_machine):
    with pytest.raises(InfrastructureError, match=r"conda-forge could not supply.*elan toolchain install .*v4\.1\.0"):
        obtain("leanprover/lean4:v4.1.0")
