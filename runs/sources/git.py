"""Fetches revisions into a private bare mirror, and lists the files of a local working tree."""

import os
import re
import tempfile
from pathlib import Path

from django.conf import settings

from lean.context import NULL_CONTEXT, ExecutionContext
from lean.errors import InfrastructureError, InputError
from lean.process.launcher import FAILED_TO_START
from lean.process.runner import NETWORK_VARIABLES, Command, CommandResult, inherit_variables, run_command

# The operator's git configuration applies, for credentials and URL rewrites; these keep it from altering files.
CONFIG_OVERRIDES = ("core.fsmonitor=false", "core.autocrlf=false", "core.hooksPath=/dev/null", "gc.auto=0")


def run_git(cwd: Path, *arguments: str, context: ExecutionContext = NULL_CONTEXT, **env: str) -> CommandResult:
    env |= inherit_variables("HOME", "XDG_CONFIG_HOME", "SSH_AUTH_SOCK", "GIT_SSH_COMMAND", *NETWORK_VARIABLES)
    env |= {
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_OPTIONAL_LOCKS": "0",
        "GIT_LFS_SKIP_SMUDGE": "1",
        "GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file",
        "GIT_CONFIG_COUNT": str(len(CONFIG_OVERRIDES)),
    }
    for index, option in enumerate(CONFIG_OVERRIDES):
        env[f"GIT_CONFIG_KEY_{index}"], env[f"GIT_CONFIG_VALUE_{index}"] = option.split("=")
    result = run_command(
        Command(["git", *arguments], cwd, env), timeout=settings.CLONE_TIMEOUT, context=context, capture=True
    )
    if result.exit_code == FAILED_TO_START:
        raise InfrastructureError("git is not installed, or not on PATH.")
    return result


class Mirror:
    """A bare clone of `address`. The caller must hold the lock on `directory`."""

    def __init__(self, directory: Path, address: str, context: ExecutionContext) -> None:
        self.directory, self.address, self.context = directory, address, context
        directory.mkdir(parents=True, exist_ok=True)
        self._run_git("init", "--quiet", "--bare")
        for stale_lock in directory.glob("*.lock"):  # left by a killed git process
            stale_lock.unlink()

    def _run_git(self, *arguments: str, **env: str) -> CommandResult:
        return run_git(
            self.directory,
            *arguments,
            context=ExecutionContext(is_cancelled=self.context.is_cancelled),
            GIT_DIR=str(self.directory),
            **env,
        )

    def _resolve_commit(self, revision: str) -> str:
        return self._run_git("rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}").stdout.decode().strip()

    def fetch_revision(self, revisions: list[str]) -> tuple[str, str]:
        """Return the first of `revisions` that exists, and its commit hash."""
        for revision in revisions:
            if not re.fullmatch(r"[^\s:+*-][^\s:*]*", revision):
                raise InputError(f"{revision!r} is not a revision.")
            if re.fullmatch("[0-9a-f]{40}", revision) and self._resolve_commit(revision):
                return revision, revision
            if not self._run_git("fetch", "--quiet", "--depth=1", "--no-tags", "--", self.address, revision).exit_code:
                return revision, self._resolve_commit("FETCH_HEAD")
        # Resolving an abbreviated hash, or an expression such as main~2, requires the full history.
        depth_options = ["--unshallow"] if (self.directory / "shallow").exists() else []
        refspecs = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", "+HEAD:refs/heads/remote-HEAD")
        if (
            result := self._run_git("fetch", "--quiet", "--prune", *depth_options, "--", self.address, *refspecs)
        ).exit_code:
            cause = next((line for line in result.tail.splitlines() if line.startswith("fatal")), result.tail)
            raise InputError(
                f"Cannot fetch {self.address}. Does the repository exist, and do you have read access? {cause}"
            )
        for revision in revisions:
            if commit := self._resolve_commit(re.sub("^HEAD", "remote-HEAD", revision)):
                return revision, commit
        raise InputError(f"{self.address} has no revision {revisions[0]}.")

    def check_out(self, commit: str, output_directory: Path) -> None:
        listing = self._run_git("ls-tree", "-r", "--long", commit).stdout
        check_repository_size(sum(map(int, re.findall(rb"(?m)^\d+ blob \w+ +(\d+)", listing))))
        with tempfile.TemporaryDirectory() as temp_path:
            env = {"GIT_WORK_TREE": str(output_directory), "GIT_INDEX_FILE": f"{temp_path}/index"}
            if (result := self._run_git("read-tree", "--reset", "-u", commit, **env)).exit_code:
                raise InfrastructureError(f"git could not check out {commit}: {result.tail}")


def check_repository_size(size: int) -> None:
    if size > settings.MAX_REPOSITORY_MB * (1 << 20):
        limit = f"{settings.MAX_REPOSITORY_MB:g} MB"
        raise InputError(f"The repository's files exceed {limit}, the limit in THEOREMSMITH_MAX_REPOSITORY_MB.")


def read_working_tree(directory: Path) -> tuple[list[str], str]:
    """Return the tracked and unignored files, and HEAD if the tree is clean. Both are empty outside a repository."""
    if not any((parent / ".git").exists() for parent in (directory, *directory.parents)):
        return [], ""
    listing = run_git(directory, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    files = sorted({os.fsdecode(name) for name in listing.stdout.split(b"\0") if name})
    if not (directory / ".git").exists():
        return files, ""
    result = run_git(directory, "status", "--porcelain=v2", "--branch", "--", ".", ":!.lake")
    status = result.stdout.decode(errors="replace")
    head = re.match(r"# branch.oid (\w{40,})", status)
    return files, head[1] if head and not re.search(r"(?m)^[^#]", status) else ""
