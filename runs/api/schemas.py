"""Request and response schemas. No response contains a local path or a removed proof."""

from dataclasses import asdict
from datetime import datetime
from typing import Annotated, TypedDict

from ninja import Field, Schema
from ninja.pagination import LimitOffsetPagination
from pydantic import BaseModel, ConfigDict, field_validator

from runs.models import Run, Task
from runs.models.job import ProgressJson
from runs.models.options import ForgeOptions, MiningOptions, SourceVersion
from runs.models.task import LABELS, TaskFilter
from runs.sources.address import MAX_LENGTH

Text = Annotated[str, Field(max_length=MAX_LENGTH, pattern=r"^[^\x00]*$")]


class Pagination(LimitOffsetPagination):
    class Input(Schema):
        limit: int = Field(100, ge=1, le=1000)
        offset: int = Field(0, ge=0, le=10**9)


class SourceIn(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    source: Text = Field(description="owner/name, an https URL, or `example`", examples=["example"])
    rev: Text = ""
    package: Text = ""
    toolchain: Text = ""

    def get_source_version(self) -> SourceVersion:
        return SourceVersion(self.rev, self.package, self.toolchain)


class RunIn(SourceIn):
    kind: Run.Kind = Run.Kind.FORGE
    theorems: list[Text] = Field([], max_length=1000, description="For `forge`: the goals. With none, they are chosen.")
    filters: MiningOptions | None = Field(None, description="For `mine`.")

    @field_validator("filters")
    @classmethod
    def _validate_patterns(cls, filters: MiningOptions | None) -> MiningOptions | None:
        if filters and not (filters.module + filters.name).isprintable():
            raise ValueError("a pattern must be printable text")
        return filters


class StageOut(Schema):
    name: str
    state: str
    seconds: float | None


class ExampleOut(Schema):
    source: str
    note: str


class ConfigOut(Schema):
    user: str
    staff: bool
    model: str | None
    examples: list[ExampleOut]
    max_runs: int
    max_request_bytes: int
    max_answer_bytes: int


class RunResultJson(TypedDict, total=False):
    task: str
    goals: list[tuple[str, str]]
    goals_note: str
    description_note: str
    theorems: int
    tasks: int
    skipped: dict[str, int]


class RunOut(Schema):
    id: int
    job: int = Field(validation_alias="job_id")
    kind: str
    name: str
    state: str
    error: str
    options: ForgeOptions | MiningOptions
    progress: ProgressJson
    result: RunResultJson = Field(description="`forge`: `task`. `mine`: `theorems`, `tasks`, `skipped`.")
    stages: list[StageOut]
    created: datetime

    @staticmethod
    def resolve_options(run: Run) -> ForgeOptions | MiningOptions:
        return run.mining_options if run.kind == Run.Kind.MINE else run.forge_options

    @staticmethod
    def resolve_result(run: Run) -> dict[str, object]:
        return {key: value for key, value in asdict(run.result).items() if value is not None}


class JobOut(Schema):
    id: int = Field(validation_alias="job_id")
    type: str = Field(validation_alias="job_type")
    state: str
    error: str
    error_type: str
    failed_attempt_count: int
    progress: ProgressJson
    created: datetime


class EventOut(Schema):
    number: int
    stage: str
    text: str
    at: datetime


class EventsOut(Schema):
    events: list[EventOut]
    cursor: int = Field(description="Send it as `after` next time.")
    finished: bool = Field(description="The job has ended, and these are its last lines.")


class SlotOut(Schema):
    name: str
    goal: bool
    statement: str
    description: str
    file: str
    line: int
    answer_file: str


class TaskSummaryOut(Schema):
    id: str
    title: str
    repository: str
    commit: str
    verified: bool
    review: str
    difficulty: str
    split: str
    proof_lines: int
    helpers: int
    labels: list[str]

    @staticmethod
    def resolve_repository(task: Task) -> str:
        return task.build.repository.name

    @staticmethod
    def resolve_commit(task: Task) -> str:
        return task.build.commit


class TaskOut(TaskSummaryOut):
    description: str
    description_model: str
    slots: list[SlotOut]


class TaskFilters(Schema):
    q: str = Field("", description="Words of a goal's or the repository's name.")
    run: int | None = None
    collection: str = ""
    review: Task.Review | None = None
    difficulty: Task.Difficulty | None = None
    label: str = Field("", pattern=f"^(|{'|'.join(LABELS)})$")

    def to_task_filter(self) -> TaskFilter:
        return TaskFilter(
            search=self.q,
            review=self.review or "",
            difficulty=self.difficulty or "",
            label=self.label,
            collection_name=self.collection,
            run_id=self.run or None,
        )
