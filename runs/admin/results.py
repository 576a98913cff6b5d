"""Admins for exports, Oddish submissions and pass rates."""

from typing import Any

from django.contrib import admin
from django.db.models import F, OuterRef, QuerySet, Subquery
from django.db.models.functions import NullIf
from django.http import FileResponse, Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import path, reverse
from django.utils.html import format_html

from runs.admin.records import ReadOnlyAdmin
from runs.models import Event, Export, PassRate, Submission
from runs.models.job import State
from runs.results.rates import Rate, annotate_task_rates, compute_solver_rates, list_attempts


def _format_task_link(task_id: str, text: str) -> str:
    return format_html('<a href="{}">{}</a>', reverse("task", args=[task_id], fragment="solvers"), text)


@admin.register(Export)
class ExportAdmin(ReadOnlyAdmin):
    list_display = ["__str__", "state", "format_log_link", "format_download_link", "owner", "created"]
    list_select_related = ["owner"]
    fields = ["format", "title", "state", "format_download_link", "error", "log_tail", "owner", "created"]

    def view_on_site(self, export: Export) -> str:
        return reverse("job", args=[export.job_id])

    def has_delete_permission(self, request: HttpRequest, obj: Export | None = None) -> bool:
        """Deleting a running export would orphan the archive that its worker writes."""
        return request.user.is_staff and not (obj and obj.state == State.RUNNING)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Omit the many-to-many rows, which would suggest that the tasks are deleted too."""
        exports = list(objs)
        running = [str(export) for export in exports if not self.has_delete_permission(request, export)]
        return list(map(str, exports)), {"exports": len(exports)}, set(), running

    def get_queryset(self, request: HttpRequest) -> QuerySet[Export]:
        lines = Event.objects.filter(job=OuterRef("job_ptr")).order_by("-number").values("text")
        exports: QuerySet[Export] = super().get_queryset(request).annotate(last_line=Subquery(lines[:1]))
        return exports

    def get_urls(self) -> list[Any]:
        view = self.admin_site.admin_view(self.download_archive)
        return [path("<int:export_id>/archive/", view, name="runs_export_archive"), *super().get_urls()]

    def download_archive(self, request: HttpRequest, export_id: int) -> FileResponse:
        try:
            return FileResponse(get_object_or_404(Export, pk=export_id).archive.open("rb"), as_attachment=True)
        except FileNotFoundError:
            raise Http404 from None

    @admin.display(description="Latest")
    def format_log_link(self, export: Export) -> str:
        return format_html(
            '<a href="{}">{}</a>', self.view_on_site(export), export.error or getattr(export, "last_line", "") or "Log"
        )

    @admin.display(description="Download")
    def format_download_link(self, export: Export) -> str:
        url = reverse("admin:runs_export_archive", args=[export.pk])
        return format_html('<a href="{}">{}</a>', url, export.archive.name) if export.archive.is_file() else ""


@admin.register(Submission)
class SubmissionAdmin(ReadOnlyAdmin):
    list_display = ["name", "format_task_link", "state", "reward", "model", "format_oddish_link", "created"]
    list_filter = ["state", "model"]
    search_fields = ["name", "remote_id"]
    has_delete_permission = ReadOnlyAdmin.has_add_permission  # the row prevents a duplicate submission

    @admin.display(description="Task")
    def format_task_link(self, submission: Submission) -> str:
        return _format_task_link(submission.task_id, submission.task_id)

    @admin.display(description="Link")
    def format_oddish_link(self, submission: Submission) -> str:
        url, text = (submission.public_url, "Public") if submission.public_url else (submission.url, "Private")
        return format_html('<a href="{}" rel="noreferrer">{}</a>', url, text) if url else ""


class SolverFilter(admin.SimpleListFilter):
    title, parameter_name = "model", "solver"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return list(list_attempts().order_by("solver").values_list("solver", "solver").distinct())

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        """`_filter_attempts` has already applied the `solver` parameter."""
        return queryset


def _filter_attempts(request: HttpRequest) -> QuerySet[Any]:
    return list_attempts(request.GET.get("solver", ""))


@admin.register(PassRate)
class PassRateAdmin(ReadOnlyAdmin):
    change_list_template = "admin/pass_rates.html"
    list_display = [
        "format_goals",
        "difficulty",
        "format_rate",
        "get_passed_count",
        "get_graded_count",
        "get_error_count",
    ]
    list_display_links = None
    list_filter = [SolverFilter, "difficulty", "split", "build__repository", "collections"]
    search_fields = ["title", "id"]
    has_delete_permission = ReadOnlyAdmin.has_add_permission

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        tasks = annotate_task_rates(super().get_queryset(request).defer("edits", "removed"), _filter_attempts(request))
        sortable: QuerySet[Any] = tasks.annotate(share=F("passed") * 1.0 / NullIf(F("graded"), 0))
        return sortable

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        response = super().changelist_view(request, {"title": "Pass rates"})
        if changelist := (context := getattr(response, "context_data", {})).get("cl"):
            context["rates"] = compute_solver_rates(
                _filter_attempts(request).filter(task__in=changelist.queryset.values("pk"))
            )
        return response

    @admin.display(description="Goals", ordering="title")
    def format_goals(self, task: Any) -> str:
        return _format_task_link(task.pk, task.title)

    @admin.display(description="Pass rate", ordering="share")
    def format_rate(self, task: Any) -> str:
        return str(Rate(task.passed, task.graded, task.faults))

    @admin.display(description="Passed", ordering="passed")
    def get_passed_count(self, task: Any) -> int:
        return int(task.passed)

    @admin.display(description="Graded", ordering="graded")
    def get_graded_count(self, task: Any) -> int:
        return int(task.graded)

    @admin.display(description="Errors", ordering="faults")
    def get_error_count(self, task: Any) -> int:
        return int(task.faults)
