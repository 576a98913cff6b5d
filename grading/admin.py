"""The read-only admin for gradings."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html, format_html_join

from grading.core.verdict import format_verdict
from grading.models import Grading


class RewardFilter(admin.SimpleListFilter):
    """Django's default filter would scan the table for the distinct values of `reward`."""

    title, parameter_name = "reward", "reward"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("1", "1"), ("0", "0"), ("error", "Could not grade")]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Grading]) -> QuerySet[Grading]:
        return queryset.filter(reward={"1": 1, "0": 0}.get(value)) if (value := self.value()) else queryset


@admin.register(Grading)
class GradingAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    list_display = ["__str__", "format_task_link", "origin", "solver", "user", "created"]
    list_filter = [RewardFilter, "origin"]
    list_select_related = ["user"]
    list_per_page = 50
    show_full_result_count = False
    search_fields = ["task__id", "task_name", "solver"]
    fields = ["format_task_link", "origin", "solver", "user", "created", "format_verdict_text", "format_answers"]

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    has_change_permission = has_delete_permission = has_add_permission

    @admin.display(description="Task")
    def format_task_link(self, grading: Grading) -> str:
        if not grading.task_id:
            return grading.task_name
        url = reverse("try", args=[grading.task_id], query={"grading": grading.pk})
        return format_html('<a href="{}">{}</a>', url, grading.task_id)

    @admin.display(description="Verdict")
    def format_verdict_text(self, grading: Grading) -> str:
        text = (
            format_verdict(grading.report)
            if "slots" in grading.report
            else grading.error_message or f"REWARD={grading.reward}"
        )
        return format_html('<pre class="code">{}</pre>', text)

    @admin.display(description="Answers")
    def format_answers(self, grading: Grading) -> str:
        return format_html_join("", '<p>{}</p><pre class="code">{}</pre>', grading.answers.items())
