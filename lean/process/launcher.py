"""The script that is the parent of every subprocess: it sandboxes the child, and then kills and reaps its descendants.

It reads a `LaunchConfig` from a control socket. When the peer closes that socket for any reason, including SIGKILL,
it kills the child's process group. It runs once per subprocess, so it imports only modules that load quickly.
"""

from __future__ import annotations

import ctypes
import marshal
import os
import select
import signal
import struct
import sys

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from typing import TypedDict

    class SandboxConfig(TypedDict):
        read: list[str]
        write: list[str]
        hide: list[str]
        network: bool
        spawn: bool

    class LaunchConfig(TypedDict):
        program: str
        argv: list[str]
        cwd: str
        env: dict[str, str]
        sandbox: SandboxConfig | None


LIBC = ctypes.CDLL(None, use_errno=True)
IS_LINUX = sys.platform == "linux"
FAILED_TO_START = 125

PR_SET_PDEATHSIG, PR_SET_SECCOMP, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 1, 22, 36, 38
LANDLOCK_CREATE, LANDLOCK_ADD_RULE, LANDLOCK_RESTRICT = 444, 445, 446
EXECUTE, WRITE_FILE, READ_FILE, READ_DIR, TRUNCATE, IOCTL_DEV = 1, 2, 4, 8, 1 << 14, 1 << 15
FILE_RIGHTS = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEV

# For each architecture: its index in the pairs below, and its AUDIT_ARCH value.
ARCHITECTURES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
# System call numbers as (x86-64, AArch64); None where an architecture has no such call.
CLONE, CLONE3, CLONE_THREAD = (56, 220), 435, 0x10000
DENIED_SYSCALLS = {
    "setpgid": (109, 154), "setsid": (112, 157), "io_uring_setup": (425, 425), "ptrace": (101, 117),
    "add_key": (248, 217), "request_key": (249, 218), "keyctl": (250, 219), "truncate": (76, 45),
}  # fmt: skip
NETWORK_SYSCALLS, AF_UNIX = {"socket": (41, 198)}, 1
# Denied unless `spawn`. Landlock restricts neither file metadata nor, before ABI version 6, signals.
SPAWN_SYSCALLS = {
    "fork": (57, None), "vfork": (58, None), "kill": (62, 129), "tkill": (200, 130), "pidfd_send_signal": (424, 424),
    "rt_sigqueueinfo": (129, 138), "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53),
    "fchmodat2": (452, 452), "chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "fchownat": (260, 54),
    "utime": (132, None), "utimes": (235, None), "futimesat": (261, None), "utimensat": (280, 88),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7), "setxattrat": (463, 463),
    "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16), "removexattrat": (466, 466),
}  # fmt: skip


def call_libc(function: str, *arguments: object) -> int:
    c_arguments = [ctypes.c_long(value) if isinstance(value, int) else value for value in arguments]
    result: int = getattr(LIBC, function)(*c_arguments)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), function)
    return result


def get_landlock_version() -> int:
    """Return the Landlock ABI version, or 0 if this host cannot sandbox a process."""
    if not IS_LINUX or os.uname().machine not in ARCHITECTURES:
        return 0
    try:
        return call_libc("syscall", LANDLOCK_CREATE, 0, 0, 1)
    except OSError:
        return 0


def restrict_files(read: list[str], write: list[str], hide: list[str]) -> None:
    version = get_landlock_version()
    all_rights = (1 << {1: 13, 2: 14, 3: 15, 4: 15}.get(version, 16)) - 1
    scopes = 3 if version >= 6 else 0  # signals and abstract Unix sockets
    attributes = struct.pack("QQQ", all_rights, 0, scopes)
    ruleset_fd = call_libc("syscall", LANDLOCK_CREATE, attributes, len(attributes), 0)

    def add_rule(path: str, rights: int) -> None:
        try:
            path_fd = os.open(path, os.O_PATH)
        except OSError:
            return
        rights &= all_rights if os.path.isdir(path) else all_rights & FILE_RIGHTS
        call_libc("syscall", LANDLOCK_ADD_RULE, ruleset_fd, 1, struct.pack("=Qi", rights, path_fd), 0)
        os.close(path_fd)

    def allow_reading(path: str) -> None:
        # Landlock has no deny rules, so a directory that contains a path in `hide` is allowed entry by entry.
        if not any(hidden_path.startswith(path + "/") for hidden_path in hide):
            return None if path in hide else add_rule(path, EXECUTE | READ_FILE | READ_DIR)
        add_rule(path, READ_DIR)
        for entry in os.scandir(path) if os.path.isdir(path) else ():
            if not entry.is_symlink():
                allow_reading(entry.path)
        return None

    for path in read:
        allow_reading(os.path.realpath(path))
    for path in write:
        add_rule(path, all_rights)
    call_libc("syscall", LANDLOCK_RESTRICT, ruleset_fd, 0)
    os.close(ruleset_fd)


def restrict_syscalls(network: bool, spawn: bool) -> None:
    """Install a seccomp filter. Each BPF instruction is (opcode, jump if true, jump if false, operand)."""
    arch_index, audit_arch = ARCHITECTURES[os.uname().machine]
    load, jeq, jge, jset, ret = 0x20, 0x15, 0x35, 0x45, 0x06
    allow, deny, enosys = (ret, 0, 0, 0x7FFF0000), (ret, 0, 0, 0x50001), (ret, 0, 0, 0x50026)
    program = [(load, 0, 0, 4), (jeq, 1, 0, audit_arch), deny, (load, 0, 0, 0), (jge, 0, 1, 1 << 30), deny]
    denied = {**DENIED_SYSCALLS, **({} if network else NETWORK_SYSCALLS), **({} if spawn else SPAWN_SYSCALLS)}
    for numbers in denied.values():
        if (number := numbers[arch_index]) is not None:
            program += [(jeq, 0, 1, number), deny]
    if network:
        # Deny AF_UNIX: a local service, such as a database or Docker, would authenticate the process as our user.
        program += [
            (jeq, 0, 4, NETWORK_SYSCALLS["socket"][arch_index]),
            (load, 0, 0, 16),
            (jeq, 0, 1, AF_UNIX),
            deny,
            allow,
        ]
    if not spawn:
        # A filter cannot read clone3's flags. Return ENOSYS, so that libc falls back to clone.
        program += [(jeq, 0, 1, CLONE3), enosys]
        program += [(jeq, 0, 3, CLONE[arch_index]), (load, 0, 0, 16), (jset, 1, 0, CLONE_THREAD), deny]
    bytecode = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *fields) for fields in [*program, allow]))
    call_libc("prctl", PR_SET_SECCOMP, 2, struct.pack("HP", len(program) + 1, ctypes.addressof(bytecode)), 0, 0)


def exec_child(config: LaunchConfig) -> None:
    os.setpgid(0, 0)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.chdir(config["cwd"])
    if IS_LINUX:
        call_libc("prctl", PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    if sandbox := config["sandbox"]:
        call_libc("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        restrict_files(sandbox["read"], sandbox["write"], sandbox["hide"])
        call_libc("capset", struct.pack("Ii", 0x20080522, 0), bytes(24))
        restrict_syscalls(sandbox["network"], sandbox["spawn"])
    os.execve(config["program"], config["argv"], config["env"])


def supervise_child(control_fd: int) -> int:
    """Run the configured command, and return its exit code, or 128 + N if signal N killed it."""
    os.set_inheritable(control_fd, False)
    with open(control_fd, "rb", closefd=False) as stream:
        config: LaunchConfig = marshal.load(stream)
    if IS_LINUX:
        call_libc("prctl", PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    wakeup_read_fd, wakeup_write_fd = os.pipe()
    os.set_blocking(wakeup_write_fd, False)
    signal.set_wakeup_fd(wakeup_write_fd)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    if not (child_pid := os.fork()):
        try:
            exec_child(config)
        except OSError as error:
            print(f"cannot start {config['argv'][0]}: {error}", file=sys.stderr, flush=True)
        finally:
            os._exit(FAILED_TO_START)
    reaped_pid = status = 0
    try:
        os.write(control_fd, b"%d" % child_pid)
        while not reaped_pid and control_fd not in select.select([control_fd, wakeup_read_fd], [], [])[0]:
            if signal.SIGTERM in os.read(wakeup_read_fd, 256):
                break
            reaped_pid, status = os.waitpid(child_pid, os.WNOHANG)
    finally:
        for target in (-child_pid,) if reaped_pid else (child_pid, -child_pid):
            try:  # noqa: SIM105 (contextlib is slow to import)
                os.kill(target, signal.SIGKILL)
            except OSError:
                pass
    if not reaped_pid:
        status = os.waitpid(child_pid, 0)[1]
    try:
        while True:
            os.waitpid(-child_pid, 0)
    except ChildProcessError:
        return 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


if __name__ == "__main__":
    os._exit(supervise_child(int(sys.argv[1])))
