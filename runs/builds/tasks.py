"""Rebuilds a pruned or damaged package. If the message is lost, the next request for the build sends another."""

from huey.contrib.djhuey import db_task

from runs.models import Build
lazy from runs.builds.store import ensure_compiled, is_build_locked


@db_task()
def rebuild_package(build_id: int) -> None:
    for build in Build.objects.filter(pk=build_id):
        if not is_build_locked(build):  # otherwise an earlier message is compiling it
            ensure_compiled(build)
