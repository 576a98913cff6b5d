"""Creates runs. `enqueue_job` or `run_to_completion` executes them."""

from dataclasses import asdict

from django.db import transaction

from runs.jobs.queue import enqueue_job
from runs.models import Build, Run, Stage
from runs.models.job import UNFINISHED, State
from runs.models.options import DEFAULT_VERSION, ForgeOptions, MiningOptions, RunOptions, SourceVersion
from runs.models.run import STAGES
from runs.pipeline.prepare import obtain_build
from runs.sources.address import Source

DEFAULT_OPTIONS = ForgeOptions()


@transaction.atomic
def create_run(
    source: Source,
    options: RunOptions = DEFAULT_OPTIONS,
    version: SourceVersion = DEFAULT_VERSION,
    owner_id: int | None = None,
) -> Run:
    run = Run.objects.create(name=source.name, owner_id=owner_id, **_get_input_columns(source, options, version))
    names = (*STAGES, "screen") if isinstance(options, MiningOptions) and options.screen else STAGES
    Stage.objects.bulk_create(Stage(run=run, position=position, name=name) for position, name in enumerate(names))
    return run


def start_run(source: Source, options: RunOptions, version: SourceVersion, owner_id: int | None) -> Run:
    return enqueue_job(create_run(source, options, version, owner_id))


@transaction.atomic
def start_run_on_build(build: Build, options: RunOptions, owner_id: int | None) -> Run:
    """Skips the clone stage, so the run cuts exactly the version that the page showed."""
    run = create_run(Source(build.repository.address, build.repository.name), options, owner_id=owner_id)
    run.update_fields(build=build)
    run.stages.filter(name="clone").update(state=State.DONE)
    return enqueue_job(run)


def resume_or_create_run(source: Source, options: RunOptions, version: SourceVersion) -> Run:
    """Return the run of an identical command that was killed, if any, so that no finished stage is repeated."""
    candidates = Run.objects.filter(state__in=UNFINISHED, owner=None, **_get_input_columns(source, options, version))
    run = next((run for run in candidates.order_by("-pk") if not run.is_locked()), None)
    # The files of a local directory may have changed since the run cloned them.
    if run and source.directory and run.build not in (None, obtain_build(source, run.rev, run.package, run.toolchain)):
        run.cancel()
        run = None
    return run or create_run(source, options, version)


def _get_input_columns(source: Source, options: RunOptions, version: SourceVersion) -> dict[str, object]:
    if isinstance(options, MiningOptions):
        kind, stored_options = Run.Kind.MINE, asdict(options)
    else:
        kind, stored_options = Run.Kind.FORGE, {"theorems": list(dict.fromkeys(options.theorems))}
    return {"source": source.text, "kind": kind, "options": stored_options, **asdict(version)}
