"""Converts a task to Harbor's layout. docs/exports.md describes the images; `shipped/` contains their scripts."""

import re
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from string import Template

import tomli_w

from lean.errors import InputError
from lean.toolchain.find import parse_pin
from runs.exports.items import ExportItem
from runs.task_files.files import File, Files, prefix_paths, select_subdirectory
from runs.task_files.instruction import relocate_instruction

ORGANISATION = "theoremsmith"
APP_DIRECTORY = "/app"
GRADING_HINT = "Run `bash /opt/task/check.sh` to grade your answers. You have no network."
IMAGE_NAME_PATTERN = re.compile(r"[A-Za-z0-9][\w./:@-]*", re.ASCII)
BUILD_TIMEOUT_SECONDS = 7200
VERIFIER_TIMEOUT_SECONDS = 900
SECONDS_PER_SLOT = 120
RESOURCES = {"cpus": 2, "memory_mb": 8192, "storage_mb": 30720}


@dataclass(frozen=True)
class HarborOptions:
    agent_timeout: float = 1800
    image: str = ""
    """The name template of prebuilt images, with the placeholders `{task}` and `{role}`."""
    offline_setup: bool = False
    """Disable the network during agent installation too, for runners that cannot disable it afterwards."""
    allow_unconfined: bool = False
    """Grade even in a container that has no Landlock."""

    def __post_init__(self) -> None:
        if not 0 < self.agent_timeout < float("inf"):
            raise InputError(
                f"The agent timeout must be a finite number of seconds above zero, not {self.agent_timeout}."
            )
        is_valid_name = IMAGE_NAME_PATTERN.fullmatch(self.format_image_name("task", "role"))
        if self.image and not (is_valid_name and "{task}" in self.image and "{role}" in self.image):
            raise InputError("An image name must contain {task} and {role}, as in ghcr.io/me/tasks:{task}-{role}.")

    def format_image_name(self, task_id: str, role: str) -> str:
        return self.image.replace("{task}", task_id).replace("{role}", role)


def build_harbor_files(item: ExportItem, options: HarborOptions) -> Files:
    """Return the Harbor task's files. Only those in `solution/` contain a removed proof."""
    files = item.build_files()
    tests = {
        **select_subdirectory("tests", files),
        **{name: _read_shipped_file(name) for name in ("image.py", "test.sh", "check.sh")},
    }
    solution = {
        **prefix_paths("answers", select_subdirectory("solution", files)),
        "solve.sh": _read_shipped_file("solve.sh"),
    }
    return {
        "task.toml": File(tomli_w.dumps(_build_configuration(item, options)).encode()),
        "instruction.md": File(relocate_instruction(item.instruction, f"{APP_DIRECTORY}/", GRADING_HINT).encode()),
        "environment/Dockerfile": _render_dockerfile(item, context="task", final_step=""),
        **prefix_paths("environment/task", tests),
        "tests/Dockerfile": _render_dockerfile(item, context=".", final_step="RUN ln -s /opt/task /tests\n"),
        **prefix_paths("tests", tests),
        **(prefix_paths("solution", solution) if item.proofs else {}),
    }


@cache
def _read_shipped_file(name: str) -> File:
    return File((Path(__file__).parent / "shipped" / name).read_bytes(), name.endswith(".sh"))


def _render_dockerfile(item: ExportItem, *, context: str, final_step: str) -> File:
    template, pin = Template(_read_shipped_file("Dockerfile.in").read().decode()), parse_pin(item.manifest["toolchain"])
    return File((template.safe_substitute(toolchain=":".join(pin), context=context) + final_step).encode())


def _build_configuration(item: ExportItem, options: HarborOptions) -> dict[str, object]:
    def build_environment(role: str, network_mode: str) -> dict[str, object]:
        image = {"docker_image": options.format_image_name(item.id, role)} if options.image else {}
        return {
            **image,
            "build_timeout_sec": BUILD_TIMEOUT_SECONDS,
            **RESOURCES,
            "workdir": APP_DIRECTORY,
            "network_mode": network_mode,
        }

    goals = ", ".join(slot.name for slot in item.slots if slot.goal)
    origin = {key: item.manifest.get(key) for key in ("source", "commit", "licence", "toolchain")}
    metadata = {**origin, **asdict(item.labels), "category": "theorem-proving"}
    if not options.offline_setup:
        metadata["open_internet_justification"] = "Only to install the agent; the network is disabled before it starts."
    return {
        "schema_version": "1.4",
        "artifacts": [f"{APP_DIRECTORY}/answers"],
        "task": {"name": f"{ORGANISATION}/{item.id}", "description": f"Prove {goals} in Lean 4."},
        "metadata": {key: value for key, value in metadata.items() if value not in (None, "")},
        "environment": build_environment("agent", "no-network" if options.offline_setup else "public"),
        "agent": {"timeout_sec": options.agent_timeout, "user": "agent", "network_mode": "no-network"},
        "verifier": {
            "timeout_sec": VERIFIER_TIMEOUT_SECONDS + SECONDS_PER_SLOT * len(item.slots),
            "user": "root",
            "environment_mode": "separate",
            **({"env": {"THEOREMSMITH_ALLOW_UNCONFINED": "1"}} if options.allow_unconfined else {}),
            "environment": build_environment("verifier", "no-network"),
        },
    }
