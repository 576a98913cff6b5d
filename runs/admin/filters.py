"""The task list's own filters."""

from typing import Any

from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.http import HttpRequest

from runs.models import Collection, Tag
from runs.models.task import LABELS, TaskFilter


class _TaskListFilter(admin.SimpleListFilter):
    """Django's filter for a many-to-many field adds DISTINCT over whole rows, which a single value does not need."""

    def create_filter(self, value: str) -> TaskFilter:
        raise NotImplementedError

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        return queryset.apply_filter(self.create_filter(value)) if (value := self.value()) else queryset


def _parse_id(value: str) -> int:
    if not value.isdecimal():
        raise IncorrectLookupParameters
    return int(value[:18])


class LabelFilter(_TaskListFilter):
    title, parameter_name = "screening", "label"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(label, label.capitalize()) for label in LABELS]

    def create_filter(self, value: str) -> TaskFilter:
        return TaskFilter(label=value)


class CollectionFilter(_TaskListFilter):
    title = parameter_name = "collection"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(str(pk), name) for pk, name in Collection.objects.order_by("name").values_list("pk", "name")]

    def create_filter(self, value: str) -> TaskFilter:
        return TaskFilter(collection_id=_parse_id(value))


class TagFilter(_TaskListFilter):
    title = parameter_name = "tag"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(str(pk), name) for pk, name in Tag.objects.order_by("name").values_list("pk", "name")]

    def create_filter(self, value: str) -> TaskFilter:
        return TaskFilter(tag_id=_parse_id(value))


class RunFilter(_TaskListFilter):
    title = parameter_name = "run"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        """There are too many runs to list, so the filter appears only when the URL selects one."""
        return [(run_id, f"Run {run_id}")] if (run_id := self.value()) else []

    def create_filter(self, value: str) -> TaskFilter:
        return TaskFilter(run_id=_parse_id(value))
