"""A run and its stages."""

from pathlib import Path

from django.conf import settings
from django.db import models, transaction
from django.utils import timezone

from lean.host import remove_tree
from runs.models.build import Build
from runs.models.job import Job, State
from runs.models.options import ForgeOptions, ForgeResult, MiningOptions, MiningResult
from runs.models.task import Task

STAGES = ("clone", "build", "probe", "select", "cut", "emit", "verify")


class Run(Job):
    class Kind(models.TextChoices):
        FORGE = "forge"
        MINE = "mine"

    id = models.BigAutoField(primary_key=True)
    job_ptr = models.OneToOneField(Job, models.CASCADE, parent_link=True)
    kind = models.CharField(max_length=10, choices=Kind, default=Kind.FORGE)
    source = models.TextField()
    """A `Source.text`."""
    name = models.TextField()
    rev = models.TextField(blank=True)
    package = models.TextField(blank=True)
    toolchain = models.TextField(blank=True)
    """Overrides the repository's `lean-toolchain`."""
    options = models.JSONField(default=dict, blank=True)
    """Read it through `forge_options` or `mining_options`."""
    build = models.ForeignKey(Build, models.PROTECT, null=True, blank=True, related_name="runs")
    tasks = models.ManyToManyField(Task, blank=True, related_name="runs")
    """The verified tasks."""

    goals = models.JSONField(default=list, blank=True)
    """Forge: the (module, full name) of each goal."""
    forged_task = models.ForeignKey(Task, models.SET_NULL, null=True, blank=True, related_name="+")
    """Forge: set by the cut stage, before verification."""
    goals_note = models.TextField(blank=True)
    description_note = models.TextField(blank=True)

    theorem_count = models.PositiveIntegerField(null=True, blank=True)
    task_count = models.PositiveIntegerField(null=True, blank=True)
    skip_counts = models.JSONField(null=True, blank=True)
    """Mining: the number of theorems, by skip reason."""

    def __str__(self) -> str:
        return f"Run {self.pk}: {self.kind} {self.name}"

    def get_default_job_type(self) -> str:
        return str(self.kind)

    @property
    def forge_options(self) -> ForgeOptions:
        return ForgeOptions(tuple(self.options.get("theorems", ())))

    @property
    def mining_options(self) -> MiningOptions:
        return MiningOptions(**self.options)

    @property
    def result(self) -> ForgeResult | MiningResult:
        if self.kind == self.Kind.MINE:
            return MiningResult(self.theorem_count, self.task_count, self.skip_counts)
        return ForgeResult(
            self.forged_task_id, self.goals or None, self.goals_note or None, self.description_note or None
        )

    @property
    def temp_directory(self) -> Path:
        return Path(settings.DATA_DIR, "runs", str(self.pk))

    @property
    def lock_path(self) -> Path:
        """`prune` takes this lock before it removes `temp_directory`."""
        return self.temp_directory

    @property
    def next_stage(self) -> str | None:
        """The stage that is running, or will run next."""
        return self.stages.exclude(state=State.DONE).values_list("name", flat=True).first()

    def finish(self, state: State, error: BaseException | None = None) -> None:
        with transaction.atomic():
            self.stages.filter(state=State.RUNNING).update(state=state, finished=timezone.now())
            super().finish(state, error)
        remove_tree(self.temp_directory)

    def retry(self) -> bool:
        """Reset a failed or cancelled run to queued, at the stage that stopped. False for any other state."""
        with transaction.atomic():
            retryable_row = self.select_job_row().filter(state__in=(State.FAILED, State.CANCELLED))
            if was_reset := retryable_row.update(
                state=State.QUEUED, error="", error_type="", failed_attempt_count=0, updated_at=timezone.now()
            ):
                self.stages.exclude(state=State.DONE).update(state=State.QUEUED, started=None, finished=None)
        self.refresh_from_db()
        return bool(was_reset)


class Stage(models.Model):
    run = models.ForeignKey(Run, models.CASCADE, related_name="stages")
    position = models.PositiveSmallIntegerField()
    name = models.CharField(max_length=10)
    state = models.CharField(max_length=10, choices=State, default=State.QUEUED)
    started = models.DateTimeField(null=True, blank=True)
    finished = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["position"]
        constraints = [models.UniqueConstraint(fields=["run", "position"], name="one_stage_per_position")]

    def __str__(self) -> str:
        return self.name

    @property
    def seconds(self) -> float | None:
        return ((self.finished or timezone.now()) - self.started).total_seconds() if self.started else None
