"""Builds a Harbor task's images, and grades inside them. It is shipped in the same directory as `grade.py`.

An image contains the cut repository twice: root's copy in /opt/task/repo, which grading reads, and the agent's in
/app/environment.
"""

import json
import os
import pwd
import re
import runpy
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

SCRIPT_DIRECTORY = Path(__file__).resolve().parent
sys.path.insert(0, str(SCRIPT_DIRECTORY / "grader"))

from grading.core.folder import TaskFolder  # noqa: E402
from grading.core.selftest import ensure_self_test_passed  # noqa: E402
from lean.context import ExecutionContext  # noqa: E402
from lean.errors import SmithError  # noqa: E402
from lean.package.lake import LAKEFILES, Lake  # noqa: E402
from lean.package.workspace import Workspace, get_module_path  # noqa: E402
from lean.process.launcher import get_landlock_version  # noqa: E402
from lean.text import find_next_token  # noqa: E402
from lean.toolchain.find import require_toolchain  # noqa: E402

TASK_DIRECTORY, APP_DIRECTORY = Path("/opt/task"), Path("/app")
REPOSITORY, CACHE_DIRECTORY = TASK_DIRECTORY / "repo", TASK_DIRECTORY / "cache"
STEP_FILE, SEARCH_PATH_FILE, FINISHED_MARKER = (
    TASK_DIRECTORY / "step.json",
    TASK_DIRECTORY / "search.json",
    TASK_DIRECTORY / "finished",
)
CONTEXT = ExecutionContext(log=lambda line: print(line, file=sys.stderr, flush=True))
NO_TIMEOUT = float("inf")  # the image builder enforces its own
TOKEN_PATTERN = re.compile("(?:«[^»]*»|[\\w.'!?])+")
HEADER_KEYWORDS = ("module", "prelude", "public", "private", "meta", "import", "all", "runtime")


def parse_imports(file: Path) -> Iterator[str]:
    text, offset, in_import = file.read_bytes(), 0, False
    while token := TOKEN_PATTERN.match(
        text[(offset := find_next_token(text, offset)) : offset + 1000].decode(errors="replace")
    ):
        offset += len(token[0].encode())
        if token[0] in HEADER_KEYWORDS:
            in_import = in_import or token[0] == "import"
        elif in_import:
            in_import = False
            yield token[0]
        else:
            return


def index_by_module_path(root: Path) -> dict[Path, Path]:
    """Index the Lean files under `root` by every path suffix, because a library's `srcDir` can be any directory."""
    files = sorted((file for file in root.rglob("*.lean") if file.is_file()), key=lambda file: -len(file.parts))
    stems = ((file.relative_to(root).with_suffix("").parts, file) for file in files)
    return {Path(*parts[start:]): file for parts, file in stems for start in range(len(parts))}


def split_layers(layers_directory: Path) -> None:
    """Partition the task's files into the Dockerfile's layers, and record the modules that each layer builds."""
    task, unpacked = TaskFolder(SCRIPT_DIRECTORY), layers_directory / "whole"
    task.extract_sources(unpacked)
    cut_files, package_files = (
        {unpacked / slot.file for slot in task.slots},
        index_by_module_path(unpacked / task.package),
    )
    libraries = {get_module_path(slot.module).parts[0] for slot in task.slots}
    core_library = require_toolchain(task.pin).prefix / "lib/lean"

    @lru_cache(None)
    def get_imports(file: Path) -> dict[str, Path | None]:
        """Map each import of `file` that Lake must build to its source file, or to None for a dependency."""
        paths = {module: get_module_path(module) for module in parse_imports(file)}
        return {
            module: package_files.get(path)
            for module, path in paths.items()
            if not (core_library / f"{path}.olean").exists()
        }

    def find_transitive_imports(files: Iterable[Path]) -> set[Path]:
        visited, pending = set(), list(files)
        while pending:
            if (file := pending.pop()) not in visited:
                visited.add(file)
                pending += filter(None, get_imports(file).values())
        return visited

    library_files = [file for path, file in package_files.items() if path.parts[0] in libraries]
    external_imports = {name for file in library_files for name, source in get_imports(file).items() if not source}
    direct_imports = {name: source for file in cut_files for name, source in get_imports(file).items() if source}
    modules = {
        "grader": set(),
        "dependencies": external_imports,
        "untouched": {
            name for name, source in direct_imports.items() if cut_files.isdisjoint(find_transitive_imports([source]))
        },
        "cut": {slot.module for slot in task.slots},
    }
    for file in [file for file in unpacked.rglob("*") if file.is_file()]:
        is_source = (
            file.suffix == ".lean" and file.name not in LAKEFILES and file.is_relative_to(unpacked / task.package)
        )
        layer = "cut" if file in cut_files else "untouched" if is_source else "dependencies"
        os.renames(file, layers_directory / layer / REPOSITORY.name / file.relative_to(unpacked))
    shutil.copytree(SCRIPT_DIRECTORY / "grader", layers_directory / "grader/grader")
    for file in SCRIPT_DIRECTORY.iterdir():
        if file.is_file() and file.name != "Dockerfile":
            shutil.copy(file, layers_directory / ("grader" if file.suffix in (".py", ".sh") else "cut"))
    for layer, names in modules.items():
        (layers_directory / layer).mkdir(exist_ok=True)
        step = {"toolchain": task.pin, "package": task.package, "modules": sorted(names)}
        (layers_directory / layer / STEP_FILE.name).write_text(json.dumps(step), encoding="utf-8")


def compile_grader() -> None:
    ensure_self_test_passed(require_toolchain(json.loads(STEP_FILE.read_bytes())["toolchain"]), CONTEXT)


def build_layer() -> None:
    """Build the current layer's modules and update the agent's copy. The first call fetches the dependencies."""
    step = json.loads(STEP_FILE.read_bytes())
    lake, modules = (
        Lake(require_toolchain(step["toolchain"]), REPOSITORY, REPOSITORY / step["package"], NO_TIMEOUT, CONTEXT),
        step["modules"],
    )
    if not SEARCH_PATH_FILE.exists():
        search_path = [
            str(directory.relative_to(REPOSITORY)) for directory in lake.fetch_dependencies(local_remotes=True)
        ]
        SEARCH_PATH_FILE.write_text(json.dumps(search_path), encoding="utf-8")
        fetched = index_by_module_path(
            lake.package / ".lake/packages"
        )  # a file that is never built may import anything
        modules = [name for name in modules if get_module_path(name) in fetched]
    if modules:
        lake.build_targets(*(f"+{module}" for module in modules))
    copy_to_agent(REPOSITORY, APP_DIRECTORY / "environment")


def copy_to_agent(source: Path, target: Path) -> None:
    """Copy only changed files: Docker stores every rewritten file again in the new layer."""
    agent = pwd.getpwnam("agent")
    for source_path in (source, *source.rglob("*")):
        target_path = target / source_path.relative_to(source)
        if source_path.is_dir() and not source_path.is_symlink():
            if target_path.exists():
                continue
            target_path.mkdir(parents=True)
        elif os.path.lexists(target_path) and int(target_path.lstat().st_mtime) >= int(source_path.lstat().st_mtime):
            continue
        else:
            target_path.unlink(missing_ok=True)
            shutil.copy2(source_path, target_path, follow_symlinks=False)
        os.lchown(target_path, agent.pw_uid, agent.pw_gid)


def finish_image() -> None:
    task, answers = TaskFolder(SCRIPT_DIRECTORY), TASK_DIRECTORY / "answers"
    answers.mkdir()
    for slot in task.slots:
        (answers / slot.answer_file).write_text("sorry\n", encoding="utf-8")
    copy_to_agent(answers, APP_DIRECTORY / "answers")
    FINISHED_MARKER.write_text(task.get_sealed_directory(require_toolchain(task.pin)).name, encoding="utf-8")


def reuse_image_build(cache: Path) -> None:
    """If the image was built for this task, link its build into `cache`, which the current user can write."""
    task = TaskFolder(SCRIPT_DIRECTORY)
    toolchain = require_toolchain(task.pin)
    if not (
        FINISHED_MARKER.is_file()
        and FINISHED_MARKER.read_text(encoding="utf-8") == task.get_sealed_directory(toolchain).name
    ):
        return
    os.environ["THEOREMSMITH_CACHE"] = str(cache)
    (cache / "programs").symlink_to(CACHE_DIRECTORY / "programs")
    (sealed := task.get_sealed_directory(toolchain)).mkdir(parents=True)
    (root := sealed / "repo").symlink_to(REPOSITORY)
    search_path = tuple(root / directory for directory in json.loads(SEARCH_PATH_FILE.read_bytes()))
    modules = {slot.module: slot.file for slot in task.slots}
    Workspace(toolchain, root, root / task.package, search_path).save(sealed / "built.json", modules, also=[])


def grade_answers() -> None:
    if os.environ.get("THEOREMSMITH_ALLOW_UNCONFINED") and not get_landlock_version():
        os.environ["THEOREMSMITH_ISOLATION"] = "none"
    with tempfile.TemporaryDirectory() as cache:
        reuse_image_build(Path(cache))
        # An empty --environment makes the verdict independent of whether this container has the agent's copy.
        sys.argv[1:] = ["--workspace", str(APP_DIRECTORY), "--environment", os.devnull]
        runpy.run_path(str(SCRIPT_DIRECTORY / "grade.py"), run_name="__main__")


def main(step: str, *arguments: str) -> None:
    if step == "grade":
        return grade_answers()
    # The build container is the sandbox here, and image builders seldom support Landlock.
    os.environ.update(THEOREMSMITH_ISOLATION="none", THEOREMSMITH_CACHE=str(CACHE_DIRECTORY))
    if step == "split":
        return split_layers(Path(*arguments))
    return {"compile": compile_grader, "build": build_layer, "finish": finish_image}[step]()


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except SmithError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
