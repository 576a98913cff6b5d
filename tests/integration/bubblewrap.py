"""A Harbor environment for machines with no Docker engine. It runs in Harbor's Python, as root.

It executes a task's Dockerfile step by step, with a layer cache keyed as Docker's is. The first stage, which
installs Debian's packages and Lean, is not run: this machine's /usr and Lean replace it. No command has a network.
"""

import asyncio
import hashlib
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities

LAYERS, LEAN = Path(os.environ["BOX_LAYERS"]), Path(os.environ["BOX_LEAN"])
REMOTES = os.environ["BOX_REMOTES"]
"""A directory of git repositories. It is mounted only during a build, which in Docker would have network access."""
PASSWD = "root:x:0:0::/root:/bin/bash\nagent:x:1000:1000::/home/agent:/bin/bash\n"


def run_shell(root, command, *, user=None, cwd="/", env=None, mounts=()):
    agent = user == "agent"
    env = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": "/home/agent" if agent else "/root", **(env or {})}
    argv = ["bwrap", "--unshare-net", "--unshare-pid", "--die-with-parent", "--bind", root, "/"]
    for path in ("/usr", "/etc/alternatives", LEAN, *mounts):
        argv += ["--ro-bind", path, path]
    argv += ["--ro-bind", root / "local", "/usr/local", "--dev", "/dev", "--proc", "/proc", "--chdir", cwd]
    argv += ["setpriv", "--reuid=1000", "--regid=1000", "--clear-groups"] if agent else []
    return subprocess.run([*argv, "bash", "-o", "pipefail", "-c", command], env=env, capture_output=True, text=True)


def copy_tree(source, target):
    target.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cp", "-a", f"{source}/.", target], check=True)


def create_base_layer(root):
    for directory in ("etc/alternatives", "local/bin", "root", "home/agent", "tmp", LEAN.relative_to("/")):
        (root / directory).mkdir(parents=True)
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    for name in ("lean", "lake", "leanc"):
        (root / "local/bin" / name).symlink_to(LEAN / "bin" / name)
    (root / "etc/passwd").write_text(PASSWD)
    (root / "tmp").chmod(0o1777)
    os.chown(root / "home/agent", 1000, 1000)


def ensure_layer(parent, step, apply_step):
    """Return the cached directory that results from `apply_step` on a copy of `parent`."""
    root = LAYERS / hashlib.sha256(f"{parent} {step}".encode()).hexdigest()[:16]
    if not root.exists():
        staging_directory = Path(tempfile.mkdtemp(dir=LAYERS.parent))
        staging_directory.chmod(0o755)
        if parent:
            copy_tree(parent, staging_directory)
        apply_step(staging_directory)
        LAYERS.mkdir(exist_ok=True)
        staging_directory.rename(root)
    return root


def hash_files(directory):
    files = sorted(file for file in directory.rglob("*") if file.is_file())
    return [(str(file.relative_to(directory)), hashlib.sha256(file.read_bytes()).hexdigest()) for file in files]


def build_image(context):
    """Return each layer of the image as a directory with the cumulative file system."""
    text = (context / "Dockerfile").read_text().replace("\\\n", " ")
    steps = [line.split(maxsplit=1) for line in text.splitlines() if line and not line.startswith("#")]
    second_stage = [index for index, (instruction, _) in enumerate(steps) if instruction == "FROM"][1]
    stages, image = {"lean": [ensure_layer(None, "lean", create_base_layer)]}, []

    def run_step(root, command):
        if (process := run_shell(root, command, mounts=[REMOTES])).returncode:
            raise RuntimeError(f"The image failed at RUN {command}\n{process.stdout}{process.stderr}")

    for instruction, arguments in steps[second_stage:]:
        if instruction == "FROM":
            image = stages[arguments.split()[-1] if " AS " in arguments else "last"] = list(
                stages[arguments.split()[0]]
            )
        elif instruction == "RUN":
            image.append(
                ensure_layer(image[-1], arguments, lambda root, arguments=arguments: run_step(root, arguments))
            )
        elif instruction == "COPY":
            *flags, source, target = arguments.split()
            source = (stages[flags[0].removeprefix("--from=")][-1] if flags else context) / source.lstrip("/")
            apply_step = lambda root, source=source, target=target: copy_tree(source, root / target.lstrip("/"))  # noqa: E731
            image.append(ensure_layer(image[-1], (target, hash_files(source)), apply_step))
        elif instruction != "WORKDIR":
            raise NotImplementedError(instruction)
    return image


class Bubblewrap(BaseEnvironment):
    @staticmethod
    def type():
        return "bubblewrap"

    @property
    def capabilities(self):
        return EnvironmentCapabilities(disable_internet=True, dynamic_network_policy=True)

    def _validate_definition(self):
        (self.environment_dir / "Dockerfile").stat()

    async def _apply_network_policy(self, network_policy):
        """The network is always disabled; `exec` records the policy that Harbor requested."""

    def record_event(self, **event):
        with (self.trial_paths.trial_dir / "box.jsonl").open("a") as file:
            print(json.dumps({"context": self.environment_dir.name, **event}), file=file)

    def get_host_path(self, path):
        return self.root / str(path).lstrip("/")

    async def start(self, force_build):
        self.root = Path(tempfile.mkdtemp(dir=LAYERS.parent))
        layers = await asyncio.to_thread(build_image, self.environment_dir)
        self.record_event(layers=[str(layer_path) for layer_path in layers])
        copy_tree(layers[-1], self.root)
        for name in ("agent", "verifier", "artifacts"):
            self.get_host_path(f"logs/{name}").mkdir(parents=True)
            self.get_host_path(f"logs/{name}").chmod(0o777)

    async def stop(self, delete):
        shutil.rmtree(self.root)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        user, cwd = self._resolve_user(user), cwd or self.task_env_config.workdir
        self.record_event(command=command, user=user, network=self.network_policy.network_mode.value)
        process = await asyncio.to_thread(run_shell, self.root, command, user=user, cwd=cwd, env=self._merge_env(env))
        return ExecResult(stdout=process.stdout, stderr=process.stderr, return_code=process.returncode)

    async def upload_file(self, source_path, target_path):
        self.get_host_path(target_path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source_path, self.get_host_path(target_path))

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(source_dir, self.get_host_path(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path, target_path):
        shutil.copy(self.get_host_path(source_path), target_path)

    async def download_dir(self, source_dir, target_dir):
        copy_tree(self.get_host_path(source_dir), Path(target_dir))
