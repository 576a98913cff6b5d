"""The permissions of a sandboxed process, and whether this host can enforce them."""

from __future__ import annotations

import functools
import os
from dataclasses import dataclass
from pathlib import Path

from lean.errors import InfrastructureError
from lean.process import launcher

# Programs and libraries only. /usr/src and /usr/local/var are excluded: applications store data there.
SYSTEM_PATHS = (
    "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib32",
    "/usr/lib64", "/usr/libexec", "/usr/include", "/usr/share", "/usr/local/bin", "/usr/local/lib",
    "/usr/local/libexec", "/usr/local/include", "/usr/local/share", "/etc/ld.so.cache", "/etc/localtime",
    "/etc/alternatives", "/etc/passwd", "/etc/group", "/etc/nsswitch.conf", "/etc/gitconfig", "/dev/zero",
    "/dev/urandom", "/dev/random", "/sys/devices/system/cpu", "/proc/self", "/proc/stat", "/proc/meminfo",
)  # fmt: skip
NETWORK_PATHS = (
    "/etc/resolv.conf", "/etc/hosts", "/etc/host.conf", "/etc/gai.conf", "/etc/ssl/certs", "/etc/ssl/cert.pem",
    "/etc/ssl/openssl.cnf", "/etc/pki/tls/certs", "/etc/pki/ca-trust", "/etc/ca-certificates",
)  # fmt: skip


@dataclass(frozen=True)
class Sandbox:
    """The permissions that a process has in addition to reading `SYSTEM_PATHS`."""

    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    hide: tuple[Path, ...] = ()
    """Paths under `read` that remain unreadable."""
    network: bool = False
    spawn: bool = False
    """Whether it may start processes, send signals and change file metadata, which a build requires."""

    def to_config(self) -> launcher.SandboxConfig | None:
        """Return the launcher's configuration, or None if THEOREMSMITH_ISOLATION is `none`."""
        if get_isolation_mode() == "none":
            return None
        # /proc is safe to allow: Landlock denies access to the environment and memory of processes outside the sandbox.
        system_paths = (*SYSTEM_PATHS, *(NETWORK_PATHS if self.network else ()), *(("/proc",) if self.spawn else ()))
        return {
            "read": [*system_paths, *map(str, self.read)],
            "write": ["/dev/null", *map(str, self.write)],
            "hide": [os.path.realpath(path) for path in self.hide],
            "network": self.network,
            "spawn": self.spawn,
        }


_get_cached_landlock_version = functools.lru_cache(launcher.get_landlock_version)


def get_isolation_mode() -> str:
    """Return the isolation mode, `landlock` or `none`. If Landlock is unavailable, raise instead of falling back."""
    mode = os.environ.get("THEOREMSMITH_ISOLATION") or "landlock"
    if mode not in ("landlock", "none"):
        raise InfrastructureError(f"THEOREMSMITH_ISOLATION is {mode!r}; it must be `landlock` or `none`.")
    if mode == "landlock" and not _get_cached_landlock_version():
        raise InfrastructureError(
            "This host cannot sandbox Lean: Landlock is not available. Use Linux 5.13 or later with Landlock "
            "enabled (in a container, Docker 23 or later). To run repositories and answers without a sandbox, "
            "set THEOREMSMITH_ISOLATION=none."
        )
    return mode
