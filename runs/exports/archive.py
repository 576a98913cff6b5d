"""Runs an `Export` job, which writes one zip file for download."""

import zipfile

from django.db import transaction

from lean.context import ExecutionContext
from lean.errors import InputError
from lean.host import remove_tree
from runs.exports.items import Selection
from runs.exports.write import ExportOptions, write_export
from runs.jobs.queue import enqueue_job
from runs.jobs.registry import JobHandler
from runs.models import Export
from runs.models.task import TaskQuerySet


@transaction.atomic
def start_export(tasks: TaskQuerySet, export_format: Export.Format, title: str, owner_id: int | None) -> Export:
    if not tasks.filter_exportable().exists():
        raise InputError("Nothing to export: none of these tasks is both verified and not rejected.")
    export = Export.objects.create(format=export_format, title=title, owner_id=owner_id)
    through_rows = (Export.tasks.through(export=export, task_id=pk) for pk in set(tasks.values_list("pk", flat=True)))
    Export.tasks.through.objects.bulk_create(through_rows, batch_size=2000)
    return enqueue_job(export)


class ExportHandler(JobHandler[Export]):
    model = Export

    def run_step(self, job: Export, context: ExecutionContext) -> bool:
        _write_archive(job, context)
        return True


def _write_archive(export: Export, context: ExecutionContext) -> None:
    # `temp_directory` has a fixed name, so that a retry deletes the partial output of a killed worker.
    temp_directory, selection = export.archive.with_suffix(".part"), Selection.from_queryset(export.tasks.all())
    output_directory, temp_archive = temp_directory / export.archive.stem, temp_directory / export.archive.name
    remove_tree(temp_directory)
    try:
        options = ExportOptions(export.format, title=export.title or ExportOptions.title)
        write_export(selection, output_directory, options, context)
        with zipfile.ZipFile(temp_archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for index, entry in enumerate(entries := sorted(output_directory.iterdir())):
                context.raise_if_cancelled()
                context.progress("Packing", index, len(entries))
                for file in (file for file in (entry, *sorted(entry.rglob("*"))) if file.is_file()):
                    archive.write(
                        file, file.relative_to(temp_directory), zipfile.ZIP_STORED if file.suffix == ".zip" else None
                    )
        temp_archive.replace(export.archive)
    finally:
        remove_tree(temp_directory)
    context.log(f"Exported {len(selection)}; left out {selection.excluded_count} rejected or unverified")
