"""A task is stored as its cut of a shared build; `runs.task_files` generates its files on demand."""

import hashlib
import re
from dataclasses import asdict, dataclass

from django.db import models
from django.db.models import Q

from lean.cut.plan import Plan
from lean.cut.rewrite import Cut
from lean.slot import Slot as GraderSlot
from runs.models.build import Build


class Tag(models.Model):
    name = models.CharField(max_length=100, unique=True)

    def __str__(self) -> str:
        return self.name


MAX_SEARCH_WORDS = 10
MAX_QUERY_PARAMETERS = 500
"""The batch size for `pk__in` lookups: databases limit the parameters of one query."""
FLAGGED = ~Q(trivial="") | ~Q(leaked="") | Q(duplicate_of__isnull=False)
LABELS = {
    "clean": Q(screened=True) & ~FLAGGED,
    "trivial": ~Q(trivial=""),
    "leaked": ~Q(leaked=""),
    "duplicate": Q(duplicate_of__isnull=False),
    "unscreened": Q(screened=False),
}
"""The condition for each screening label."""


@dataclass(frozen=True)
class TaskFilter:
    """A task must match every field that is set."""

    search: str = ""
    """Words of a goal's or the repository's name."""
    review: str = ""
    difficulty: str = ""
    label: str = ""
    """A key of `LABELS`. Any other value is ignored."""
    build_key: str = ""
    collection_name: str = ""
    collection_id: int | None = None
    tag_id: int | None = None
    run_id: int | None = None


class TaskQuerySet(models.QuerySet["Task"]):
    def apply_filter(self, task_filter: TaskFilter) -> TaskQuerySet:
        lookups = {
            "review": task_filter.review,
            "difficulty": task_filter.difficulty,
            "build__key": task_filter.build_key,
            "collections__name": task_filter.collection_name,
            "collections__pk": task_filter.collection_id,
            "tags__pk": task_filter.tag_id,
            "runs__pk": task_filter.run_id,
        }
        tasks = self.filter(**{lookup: value for lookup, value in lookups.items() if value not in ("", None)})
        for word in task_filter.search.split()[:MAX_SEARCH_WORDS]:
            tasks = tasks.filter(Q(title__icontains=word) | Q(build__repository__name__icontains=word))
        return tasks.filter(LABELS.get(task_filter.label, Q()))

    def filter_flagged(self) -> TaskQuerySet:
        return self.filter(FLAGGED)

    def select_for_listing(self) -> TaskQuerySet:
        """Newest first, without the large columns."""
        return self.select_related("build__repository").defer("edits", "removed").order_by("-created", "pk")

    def filter_verified(self) -> TaskQuerySet:
        return self.filter(verified=True)

    def filter_exportable(self) -> TaskQuerySet:
        """Return the tasks that are verified and not rejected."""
        return self.filter_verified().exclude(review=Task.Review.REJECTED)


class Task(models.Model):
    class Review(models.TextChoices):
        DRAFT = "draft"
        APPROVED = "approved"
        REJECTED = "rejected"

    class Difficulty(models.TextChoices):
        TRIVIAL = "trivial"
        EASY = "easy"
        MEDIUM = "medium"
        HARD = "hard"

    class Split(models.TextChoices):
        TRAIN = "train"
        TEST = "test"

    id = models.CharField(primary_key=True, max_length=80, editable=False)
    """A deterministic function of the build and the goals; see `compute_id`."""
    build = models.ForeignKey(Build, models.PROTECT, related_name="tasks")
    title = models.TextField()
    """The goals' names."""
    edits = models.JSONField()
    """For each changed file, its `lean.cut.rewrite.Edit`s."""
    removed = models.JSONField(default=list)
    verified = models.BooleanField(default=False)
    created = models.DateTimeField(auto_now_add=True, db_index=True)

    description = models.TextField(blank=True, help_text="The opening paragraph of instruction.md.")
    description_model = models.CharField(max_length=200, blank=True)
    """The model that wrote the description, if one did."""
    review = models.CharField(max_length=10, choices=Review, default=Review.DRAFT, db_index=True)
    notes = models.TextField(blank=True, help_text="For curators. Solvers never see these.")
    tags = models.ManyToManyField(Tag, blank=True, related_name="tasks")

    proof_lines = models.PositiveIntegerField(default=0)
    tactic_steps = models.PositiveIntegerField(default=0)
    helpers = models.PositiveIntegerField(default=0)
    depth = models.PositiveIntegerField(default=0)
    """The longest chain of slots that use one another."""
    difficulty = models.CharField(max_length=10, choices=Difficulty, blank=True, db_index=True)
    split = models.CharField(max_length=5, choices=Split, default=Split.TRAIN)
    screened = models.BooleanField(default=False)
    trivial = models.TextField(blank=True)
    """The portfolio agent's proof of the goal, where it closed every slot."""
    leaked = models.TextField(blank=True)
    """Where the goal, or its proof, can be found."""
    duplicate_of = models.ForeignKey("self", models.SET_NULL, null=True, blank=True, related_name="duplicates")

    objects = TaskQuerySet.as_manager()

    def __str__(self) -> str:
        return self.title

    @property
    def labels(self) -> list[str]:
        """The screening labels that flag this task."""
        evidence_by_label = {"trivial": self.trivial, "leaked": self.leaked, "duplicate": self.duplicate_of_id}
        return [label for label, evidence in evidence_by_label.items() if evidence]

    @staticmethod
    def compute_id(build: Build, plan: Plan) -> str:
        goals = sorted((goal.name, goal.module, goal.full_name) for goal in plan.goals)
        digest = hashlib.sha256(repr((build.key, build.toolchain, goals)).encode()).hexdigest()
        return f"{re.sub('[^A-Za-z0-9_]+', '-', goals[0][0])[-60:].strip('-_') or 'task'}-{digest[:12]}"

    @classmethod
    def from_cut(cls, build: Build, plan: Plan, cut: Cut) -> tuple[Task, list[Slot]]:
        """Return the unsaved `Task` and `Slot` rows for `cut`."""
        files = {node: slot.answer_file for node, slot in zip(plan.nodes, cut.slots, strict=True)}
        task = cls(
            id=cls.compute_id(build, plan),
            build=build,
            title=", ".join(goal.name for goal in plan.goals),
            edits=cut.edits,
            removed=cut.removed,
            proof_lines=sum(proof.count("\n") for proof in cut.proofs),
            tactic_steps=cut.tactic_count,
            helpers=len(plan.helpers),
            depth=plan.depth,
        )
        task.difficulty = task.compute_difficulty()
        slots = [
            Slot(
                task=task,
                position=position,
                proof=proof,
                description=node.doc,
                uses=[files[used] for used in node.proof if used in files],
                **asdict(slot),
            )
            for position, (node, slot, proof) in enumerate(zip(plan.nodes, cut.slots, cut.proofs, strict=True))
        ]
        return task, slots

    def compute_difficulty(self) -> str:
        """Return the `Difficulty` for the task's size metrics, as docs/mining.md specifies."""
        if self.trivial:
            return self.Difficulty.TRIVIAL
        size = max(self.proof_lines, self.tactic_steps) + 2 * self.helpers + 2 * (self.depth - 1)
        return self.Difficulty.EASY if size <= 5 else self.Difficulty.MEDIUM if size <= 20 else self.Difficulty.HARD

    def get_solution(self) -> dict[str, str]:
        return {slot.answer_file: slot.proof for slot in self.slots.all()}


class Slot(models.Model):
    """The fields up to `group` are those of `lean.slot.Slot`."""

    task = models.ForeignKey(Task, models.CASCADE, related_name="slots")
    position = models.PositiveIntegerField()
    name = models.TextField()
    full_name = models.TextField()
    module = models.TextField()
    file = models.TextField()
    line = models.PositiveIntegerField()
    answer_file = models.CharField(max_length=130)
    goal = models.BooleanField()
    statement = models.TextField()
    group = models.JSONField()
    proof = models.TextField("original proof")
    uses = models.JSONField(default=list)
    """The answer files of the slots that the original proof uses."""
    description = models.TextField(blank=True, help_text="Shown beside the statement in instruction.md.")
    description_model = models.CharField(max_length=200, blank=True)

    class Meta:
        ordering = ["position"]
        constraints = [models.UniqueConstraint(fields=["task", "position"], name="one_slot_per_position")]

    def __str__(self) -> str:
        return self.name

    def to_grader_slot(self) -> GraderSlot:
        return GraderSlot.from_json(vars(self))


class Collection(models.Model):
    name = models.CharField(max_length=100, unique=True)
    description = models.TextField(blank=True)
    tasks = models.ManyToManyField(Task, blank=True, related_name="collections")

    def __str__(self) -> str:
        return self.name
