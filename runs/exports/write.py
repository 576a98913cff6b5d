"""Writes an export atomically, in bounded memory."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from lean.context import NULL_CONTEXT, ExecutionContext
from lean.errors import InputError
from lean.host import get_cpu_count
from runs.exports.dataset import write_dataset
from runs.exports.harbor import HarborOptions, build_harbor_files
from runs.exports.items import ExportItem, Selection
from runs.models import Export
from runs.task_files.files import (
    Files,
    populate_directory,
    prefix_paths,
    require_empty_directory,
    stage_output_directory,
    write_zip,
)


@dataclass(frozen=True)
class ExportOptions:
    format: str
    """An `Export.Format`."""
    include_solution: bool = True
    title: str = "Lean 4 proof tasks"
    is_single_task: bool = False
    """Write a single Harbor task directly into the output directory, not into a subdirectory."""
    harbor: HarborOptions = field(default_factory=HarborOptions)


def write_export(
    selection: Selection, output_directory: Path, options: ExportOptions, context: ExecutionContext = NULL_CONTEXT
) -> None:
    require_empty_directory(output_directory)
    if not selection:
        reason = "every selected task is rejected or unverified" if selection.excluded_count else "no task was found"
        raise InputError(f"Nothing to export: {reason}.")

    def iterate_items(*, group_by_file: bool) -> Iterator[ExportItem]:
        for index, item in enumerate(
            selection.iterate_items(solution=options.include_solution, group_by_file=group_by_file)
        ):
            context.raise_if_cancelled()
            context.progress("Exporting", index, len(selection))
            yield item

    with stage_output_directory(output_directory.resolve()) as staging_directory:
        if options.format == Export.Format.DATASET:
            write_dataset(iterate_items(group_by_file=False), staging_directory, options.title)
        elif options.format == Export.Format.HARBOR:
            for item in iterate_items(group_by_file=True):
                populate_directory(
                    build_harbor_files(item, options.harbor),
                    staging_directory if options.is_single_task else staging_directory / item.id,
                )
        else:
            _write_zip_files(iterate_items(group_by_file=True), staging_directory)


def _write_zip_files(items: Iterator[ExportItem], output_directory: Path) -> None:
    """Compress on every core, since zlib releases the GIL. `items` queries the database, so this thread consumes it."""

    def write_task_zip(task_id: str, files: Files) -> None:
        with (output_directory / f"{task_id}.zip").open("wb") as file:
            write_zip(prefix_paths(task_id, files), file)

    tasks, thread_count = ((item.id, item.build_files()) for item in items), get_cpu_count()
    with ThreadPoolExecutor(thread_count) as executor:
        # `buffersize` limits the number of tasks in memory. Consuming the results raises any exception.
        list(executor.map(lambda task: write_task_zip(*task), tasks, buffersize=2 * thread_count))
