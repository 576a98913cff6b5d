"""Installs a missing toolchain, with elan or from conda-forge. Tasks do not ship this file."""

import asyncio
import os
import re
import shutil
import sys

lazy import rattler

from lean.context import NULL_CONTEXT, ExecutionContext
from lean.errors import InfrastructureError
from lean.host import acquire_lock, get_cache_directory, remove_tree
from lean.process.runner import NETWORK_VARIABLES, Command, inherit_variables, run_command
from lean.toolchain import find
from lean.toolchain.find import Toolchain

INSTALL_TIMEOUT_SECONDS = 3600


def obtain(pin: str | None = None, context: ExecutionContext = NULL_CONTEXT) -> Toolchain:
    """Return the toolchain for `pin`, installing it if necessary. With no `pin`, prefer any that is installed."""
    if pin is None:
        candidates = [
            *find.list_configured_toolchains(),
            find.find_toolchain(find.DEFAULT_PIN),
            *find.list_installed_toolchains(),
        ]
        return next(filter(None, candidates), None) or obtain(find.DEFAULT_PIN, context)
    toolchain = find.find_toolchain(pin, exact=True) or _install_with_elan(pin, context) or find.find_toolchain(pin)
    return toolchain or _install_from_conda(pin, context)


def _install_with_elan(pin: str, context: ExecutionContext) -> Toolchain | None:
    origin, release = find.parse_pin(pin)
    elan = shutil.which("elan", path=os.pathsep.join([os.environ.get("PATH", ""), str(find.get_elan_home() / "bin")]))
    # The toolchain's kernel is trusted to check proofs, so never install a fork that a repository pins.
    if not elan or origin not in ("leanprover/lean4", "leanprover/lean4-nightly"):
        return None
    env = inherit_variables("HOME", "ELAN_HOME", *NETWORK_VARIABLES)
    with acquire_lock(get_cache_directory() / "toolchains" / "elan", context):
        if not find.find_elan_toolchain(pin):
            context.log(f"Installing {pin} with elan")
            command = Command([elan, "toolchain", "install", f"{origin}:{release}"], env=env)
            run_command(command, timeout=INSTALL_TIMEOUT_SECONDS, context=context)
    return find.find_elan_toolchain(pin)


def _install_from_conda(pin: str, context: ExecutionContext) -> Toolchain:
    version = find.get_release_version(pin)
    error_prefix = f"This repository needs Lean {pin}, which is not installed"
    if not re.fullmatch(r"\d+\.\d+\.\d+", version):
        raise InfrastructureError(f"{error_prefix}. {find.format_install_hint(pin)}")
    prefix = find.get_managed_prefix(version)
    marker = prefix.with_name(prefix.name + ".done")
    with acquire_lock(prefix, context):
        if not (marker.exists() and Toolchain.from_prefix(prefix)):
            # A conda prefix is not relocatable, so install in place and create `marker` on completion.
            marker.unlink(missing_ok=True)
            remove_tree(prefix)
            try:
                asyncio.run(_install_conda_package(version, context))
            except Exception as error:  # rattler's errors share no base class
                cause = str(error).strip().partition("\n")[0]
                raise InfrastructureError(
                    f"{error_prefix}, and conda-forge could not supply it ({cause}). {find.format_install_hint(pin)}"
                ) from error
            marker.touch()
    return find.require_toolchain(pin)


async def _install_conda_package(version: str, context: ExecutionContext) -> None:
    conda_cache = get_cache_directory() / "conda"
    records = await rattler.solve(
        [os.environ.get("THEOREMSMITH_CONDA_CHANNEL") or "conda-forge"],
        [f"lean4 =={version}"],
        gateway=rattler.Gateway(cache_dir=conda_cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    megabytes = sum(record.size or 0 for record in records) >> 20
    context.log(f"Fetching Lean {version} from conda-forge, once: {megabytes} MB")
    await rattler.install(
        records, find.get_managed_prefix(version), cache_dir=conda_cache / "packages", show_progress=sys.stderr.isatty()
    )
