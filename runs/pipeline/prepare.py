"""Clone, build and probe: the stages that every run shares. Each is done once for a version of a repository."""

import hashlib
import tempfile
from pathlib import Path

from django.conf import settings
from django.db import transaction

from lean.context import NULL_CONTEXT, ExecutionContext
from lean.cut.plan import find_graph_skip_reason
from lean.errors import InputError
from lean.host import acquire_lock, create_directory_atomically
from lean.package.build import find_package
from lean.package.lake import LAKEFILES
from lean.toolchain.find import parse_pin, read_pin
from runs.builds.store import ensure_compiled, load_compiled, load_planner
from runs.models import Build, Repository, Run, Theorem
from runs.sources.address import EXAMPLE, Source, parse_source
from runs.sources.git import Mirror, read_working_tree
from runs.sources.snapshot import collect_files, compute_tree_hash, copy_files, detect_licence


def clone_source(run: Run, context: ExecutionContext) -> None:
    source = parse_source(run.source, directories=False)
    run.update_fields(build=obtain_build(source, run.rev, run.package, run.toolchain, context))


def compile_package(run: Run, context: ExecutionContext) -> None:
    assert run.build
    if load_compiled(run.build):
        context.log("This version is already built")
    context.log(f"Modules: {len(ensure_compiled(run.build, context).modules)}")


def probe_package(run: Run, context: ExecutionContext) -> None:
    assert run.build
    theorems = load_planner(run.build, context).graph.theorems
    with transaction.atomic():
        if Build.objects.filter(pk=run.build.pk, probed=False).update(probed=True):
            rows = (
                Theorem(
                    build=run.build,
                    name=node.name,
                    full_name=node.full_name,
                    module=node.module,
                    line=node.range[0] if node.range else 0,
                    lines=node.line_count,
                    doc=node.doc.replace("\0", ""),
                    skipped=skip_reason.code if (skip_reason := find_graph_skip_reason(node)) else "",
                    detail=skip_reason.message if skip_reason else "",
                )
                for node in theorems
            )
            Theorem.objects.bulk_create(rows, batch_size=2000)
    context.log(f"Theorems: {len(theorems)}")


def obtain_build(
    source: Source, rev: str = "", package: str = "", toolchain: str = "", context: ExecutionContext = NULL_CONTEXT
) -> Build:
    """Return the `Build` for the current contents of `source`, with its files copied but not compiled."""
    if source.directory and not rev:
        listed_files, commit = read_working_tree(source.directory) if source.address != EXAMPLE else ([], "")
        files = collect_files(source.directory, listed_files, context)
        return _register_build(source, commit, files, package, toolchain, context)
    mirror_directory = Path(settings.DATA_DIR, "mirrors", hashlib.sha256(source.address.encode()).hexdigest()[:24])
    path_segments = source.tree.split("/")
    revisions = (
        [rev] if rev else ["/".join(path_segments[:count]) or "HEAD" for count in range(1, len(path_segments) + 1)]
    )
    context.log(f"Fetching {source.name}")
    with (
        acquire_lock(mirror_directory, context),
        tempfile.TemporaryDirectory(dir=mirror_directory.parent) as checkout_directory,
    ):
        mirror = Mirror(mirror_directory, source.address, context)
        revision, commit = mirror.fetch_revision(revisions)
        mirror.check_out(commit, Path(checkout_directory))
        files = collect_files(Path(checkout_directory), [], context)
        subdirectory = source.tree.removeprefix(revision).strip("/")
        package = package or (subdirectory if any(f"{subdirectory}/{name}" in files for name in LAKEFILES) else "")
        return _register_build(source, commit, files, package, toolchain, context)


def _register_build(
    source: Source, commit: str, files: dict[str, Path], package: str, toolchain: str, context: ExecutionContext
) -> Build:
    package, tree_hash = find_package(list(files), package), compute_tree_hash(files)
    pin = ":".join(parse_pin(toolchain)) if toolchain else ""
    key = hashlib.sha256(repr((source.name, commit, tree_hash, package, pin)).encode()).hexdigest()[:24]
    root = Build(key=key).source_directory
    with acquire_lock(root, context):
        if not root.is_dir():
            with create_directory_atomically(root) as temp_directory:
                copy_files(files, temp_directory)
                if compute_tree_hash({name: temp_directory / name for name in files}) != tree_hash:
                    raise InputError(f"{source.name} changed while it was being copied. Try again.")
                if pin:
                    (temp_directory / package / "lean-toolchain").write_text(f"{pin}\n", encoding="utf-8")
        repository, _ = Repository.objects.get_or_create(address=source.address, defaults={"name": source.name})
        pin = read_pin(root / package, root) or ""
        if pin:
            parse_pin(pin)
        columns = {"commit": commit, "package": package, "pin": pin, "licence": detect_licence(root, package)}
        build, _ = Build.objects.get_or_create(key=key, defaults={"repository": repository, **columns})
    context.log(f"{build}: {len(files)} files")
    return build


PREPARATION_STAGES = {"clone": clone_source, "build": compile_package, "probe": probe_package}
