"""Read-only admins for runs, extensions and the change history."""

from typing import Any

from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html

from runs.admin.tasks import format_task_list_link
from runs.models import Extension, Run


class ReadOnlyAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    list_per_page = 50
    show_full_result_count = False

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.is_staff

    has_module_permission = has_view_permission

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    has_change_permission = has_add_permission


@admin.register(Run)
class RunAdmin(ReadOnlyAdmin):
    list_display = ["__str__", "state", "owner", "created", "format_tasks_link"]
    list_filter = ["state", "kind"]
    list_select_related = ["owner"]
    search_fields = ["name"]
    exclude = ["tasks"]
    has_delete_permission = ReadOnlyAdmin.has_add_permission  # `delete_run` cancels the run first

    def view_on_site(self, run: Run) -> str:
        return reverse("run", args=[run.pk])

    @admin.display(description="Tasks")
    def format_tasks_link(self, run: Run) -> str:
        return format_task_list_link("Show", run=run.pk)


@admin.register(Extension)
class ExtensionAdmin(ReadOnlyAdmin):
    list_display = ["__str__", "state", "model", "created"]
    list_filter = ["state"]
    search_fields = ["task__title"]

    def view_on_site(self, extension: Extension) -> str:
        return reverse("job", args=[extension.job_id])


@admin.register(LogEntry)
class HistoryAdmin(ReadOnlyAdmin):
    list_display = ["action_time", "user", "format_subject", "format_change"]
    list_display_links = None
    list_filter = ["user"]
    list_select_related = ["user", "content_type"]
    search_fields = ["object_repr", "change_message"]
    ordering = ["-pk"]

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    @admin.display(description="Subject")
    def format_subject(self, entry: LogEntry) -> str:
        url = None if entry.is_deletion() else entry.get_admin_url()
        return format_html('<a href="{}">{}</a>', url, entry.object_repr) if url else entry.object_repr

    @admin.display(description="Change")
    def format_change(self, entry: LogEntry) -> str:
        return entry.get_change_message() or entry.get_action_flag_display()
