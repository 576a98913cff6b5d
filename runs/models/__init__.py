from runs.models.build import Build, Repository, Theorem
from runs.models.export import Export
from runs.models.extension import Extension
from runs.models.job import Event, Job
from runs.models.rate import PassRate
from runs.models.run import Run, Stage
from runs.models.scan import Scan
from runs.models.submission import Submission
from runs.models.task import Collection, Slot, Tag, Task

__all__ = [
    "Build",
    "Collection",
    "Event",
    "Export",
    "Extension",
    "Job",
    "PassRate",
    "Repository",
    "Run",
    "Scan",
    "Slot",
    "Stage",
    "Submission",
    "Tag",
    "Task",
    "Theorem",
]
