"""No image is built here. The files are linted, and the commands in them are run outside a container."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.integration.conftest import get_tool_path, run_command
from tests.support.cli import ROOT

DOCKERFILE = (ROOT / "Dockerfile").read_text()
IMAGE_PYTHON_VERSION = re.search(r"(?m)^FROM python:([0-9.]+)", DOCKERFILE)[1]
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


def test_the_dockerfiles_and_scripts_lint_clean(cli, tasks):
    out = Path(cli.run_json("export", tasks["first"], "--format", "harbor", "--out", cli.create_output_path())["out"])
    run_command(
        get_tool_path("hadolint"), ROOT / "Dockerfile", out / "environment/Dockerfile", out / "tests/Dockerfile"
    )
    run_command(
        get_tool_path("conda", "shellcheck"),
        ROOT / ".devcontainer/start.sh",
        ROOT / ".ci/integration",
        *out.glob("*/*.sh"),
    )


@pytest.fixture
def compose(tmp_path):
    """Returns the services that Compose resolves, with `.env.example` and `lines` as `.env`."""

    def read_services(*lines):
        shutil.copy(ROOT / "compose.yaml", tmp_path)
        (tmp_path / ".env").write_text("\n".join([(ROOT / ".env.example").read_text(), *lines]))
        output = run_command(
            get_tool_path("conda", "docker-compose"), "config", "--format=json", cwd=tmp_path, env={"HOME": tmp_path}
        )
        return json.loads(output)["services"]

    return read_services


def test_compose_serves_on_port_8000_with_its_data_in_a_volume(compose):
    (web,) = compose("THEOREMSMITH_DATA=/elsewhere", "THEOREMSMITH_API_KEY=key").values()
    assert [(port["host_ip"], port["published"], port["target"]) for port in web["ports"]] == [
        ("127.0.0.1", "8000", 8000)
    ]
    expected = {"THEOREMSMITH_DATA": "/data", "THEOREMSMITH_API_KEY": "key", "DATABASE_URL": "", "REDIS_URL": ""}
    assert expected.items() <= web["environment"].items()
    assert ("volume", "/data") in [(volume["type"], volume["target"]) for volume in web["volumes"]]


def test_the_scale_profile_moves_every_app_service_to_postgresql_and_redis(compose):
    services = compose("COMPOSE_PROFILES=scale", "SCALE_PASSWORD=word", "SCALE_WORKERS=3")
    assert services["web"]["environment"] == (env := services["worker"]["environment"])
    assert env["DATABASE_URL"] == "postgres://theoremsmith:word@postgres/theoremsmith"
    assert env["REDIS_URL"] == "redis://:word@redis"
    assert services["postgres"]["environment"]["POSTGRES_PASSWORD"] == services["redis"]["command"][2] == "word"
    assert services["worker"]["deploy"]["replicas"] == 3


def test_the_devcontainer_forwards_the_key_and_the_port():
    # `true` replaces Docker, which is only queried for an existing container.
    arguments = ["read-configuration", "--workspace-folder", ROOT, "--docker-path", shutil.which("true")]
    configuration = json.loads(
        run_command(get_tool_path("devcontainer"), *arguments, env=os.environ | {"THEOREMSMITH_API_KEY": "key"})
    )
    assert configuration["configuration"]["containerEnv"]["THEOREMSMITH_API_KEY"] == "key"
    assert configuration["configuration"]["forwardPorts"] == [8000]


@pytest.fixture
def image():
    """A world-readable directory, with the package installed from the files that `.dockerignore` includes."""
    with tempfile.TemporaryDirectory() as temp_path:
        (root := Path(temp_path)).chmod(0o755)
        (root / "source").mkdir()
        run_command(
            "cp", "-r", *re.findall(r"(?m)^!(.+)", (ROOT / ".dockerignore").read_text()), root / "source", cwd=ROOT
        )
        # The interpreter that runs the tests may be in a home directory that NOBODY cannot read.
        run_command(
            "micromamba", "create", "-y", "-p", root / "python", "-c", "conda-forge", f"python={IMAGE_PYTHON_VERSION}"
        )
        run_command("uv", "venv", "--python", root / "python/bin/python", root / "venv")
        run_command("uv", "pip", "install", "--python", root / "venv", "--link-mode=copy", f"{root}/source[scale]")
        shutil.copy(ROOT / ".devcontainer/start.sh", root)
        (root / "data").mkdir()
        os.chown(root / "data", NOBODY["user"], NOBODY["group"])
        yield root


def test_the_installed_app_starts_for_an_unprivileged_user_and_passes_the_images_health_check(image):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    env = {name: value for name, value in os.environ.items() if name.startswith(("THEOREMSMITH_", "ODDISH_"))}
    env |= {"PATH": f"{image}/venv/bin:/usr/bin:/bin", "PORT": str(port), "HOME": str(image / "data")}
    env |= {"THEOREMSMITH_DATA": str(image / "data"), "THEOREMSMITH_CACHE": str(image / "data/cache")}
    options = {"env": env, "cwd": image, **NOBODY}
    health_check = json.loads(re.search(r"(?m)^HEALTHCHECK .* CMD (.*)", DOCKERFILE)[1])
    assert subprocess.run(health_check, capture_output=True, **options).returncode != 0
    try:
        output = run_command("bash", "start.sh", **options)
        assert f"http://127.0.0.1:{port}/sign-in/" in output
        assert run_command("bash", "start.sh", **options) == output
        run_command(*health_check, **options)
        run_command("theoremsmith", "export", "--help", **options)
    finally:
        os.kill(int((image / "data/serve.pid").read_text()), signal.SIGTERM)
    shipped_names = {file.name for file in (ROOT / "runs/exports/shipped").iterdir() if file.is_file()}
    assert shipped_names <= {file.name for file in image.glob("venv/lib/*/site-packages/runs/exports/shipped/*")}
