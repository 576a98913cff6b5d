"""Tasks with their slots, and the collections and tags that group them."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db import models
from django.db.models import Count, QuerySet
from django.http import HttpRequest
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.html import format_html

from runs.admin import actions, export_actions, filters
from runs.models import Collection, Slot, Tag, Task
from runs.templatetags.formatting import highlight_lean


class LineFeedTextarea(forms.Textarea):
    def value_from_datadict(self, data: Any, files: Any, name: str) -> Any:
        """Browsers send CRLF, which would make any text of several lines look edited."""
        return data.get(name, "").replace("\r\n", "\n")


SHORT_TEXT: Any = {models.TextField: {"widget": LineFeedTextarea({"rows": 3, "class": "vLargeTextField"})}}


def format_task_list_link(text: object, **query: int) -> str:
    return format_html('<a href="{}">{}</a>', reverse("admin:runs_task_changelist", query=query), text)


class DescriptionForm(forms.ModelForm):  # type: ignore[type-arg]
    def save(self, commit: bool = True) -> Any:
        if "description" in self.changed_data:  # it is no longer the model's text
            self.instance.description_model = ""
        return super().save(commit)


class TaskForm(DescriptionForm):
    collections = forms.ModelMultipleChoiceField(
        Collection.objects.order_by("name"),
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="The task list's “Add to a collection” makes a new one.",
    )

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.initial["collections"] = list(self.instance.collections.all())

    def clean_review(self) -> str:
        review: str = self.cleaned_data["review"]
        if review == Task.Review.APPROVED and "review" in self.changed_data and not self.instance.verified:
            raise forms.ValidationError("Only a verified task can be approved.")
        return review


class SlotInline(admin.StackedInline):  # type: ignore[type-arg]
    model, form, formfield_overrides = Slot, DescriptionForm, SHORT_TEXT
    fields = ["format_location", "format_statement", "format_original_proof", "description"]
    readonly_fields = ["format_location", "format_statement", "format_original_proof"]
    extra = max_num = 0
    can_delete = False

    @admin.display(description="Location")
    def format_location(self, slot: Slot) -> str:
        return f"{'Goal' if slot.goal else 'Helper'}, in {slot.file}, line {slot.line}"

    @admin.display(description="Statement")
    def format_statement(self, slot: Slot) -> str:
        return format_html('<pre class="code">{}</pre>', highlight_lean(slot.statement))

    @admin.display(description="Original proof")
    def format_original_proof(self, slot: Slot) -> str:
        return format_html('<pre class="code">{}</pre>', highlight_lean(slot.proof))


@admin.register(Task)
class TaskAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    form, formfield_overrides, inlines = TaskForm, SHORT_TEXT, [SlotInline]
    list_display = [
        "format_goals",
        "get_repository_name",
        "format_review",
        "format_difficulty",
        "format_labels",
        "proof_lines",
        "helpers",
        "format_tags",
    ]
    list_filter = [
        filters.RunFilter,
        "review",
        filters.LabelFilter,
        "difficulty",
        "verified",
        "split",
        "build__repository",
        filters.CollectionFilter,
        filters.TagFilter,
    ]
    list_per_page = 50
    show_full_result_count = False
    search_fields = ["title", "id", "notes", "description"]
    search_help_text = "A goal's name, a task's id, or words of its notes or description."
    ordering = ["-created", "id"]
    autocomplete_fields = ["tags"]
    actions: Any = [
        actions.approve_tasks,
        actions.reject_tasks,
        actions.reject_flagged,
        actions.return_to_draft,
        actions.add_to_collection,
        actions.add_tag,
        actions.reverify_tasks,
        actions.extend_tasks,
        *export_actions.EXPORTS,
        export_actions.run_on_oddish,
    ]
    fieldsets = [
        (None, {"fields": ["review", "description", "notes", "tags", "collections"]}),
        (
            "Measured",
            {"fields": ["build", "verified", "format_size", "split", "render_screening", "format_gradings_link"]},
        ),
    ]
    readonly_fields = ["build", "verified", "format_size", "split", "render_screening", "format_gradings_link"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Task]:
        tasks: QuerySet[Task] = super().get_queryset(request)
        return tasks.prefetch_related("build__repository", "tags")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Task | None = None) -> bool:
        """Reject a task instead: mining would recreate a deleted task with review `draft`."""
        return False

    def view_on_site(self, task: Task) -> str:
        return reverse("task", args=[task.pk])

    def save_model(self, request: HttpRequest, task: Task, form: Any, change: bool) -> None:
        # Only the curator's fields: a worker may be verifying or screening the task meanwhile.
        task.save(update_fields=["review", "description", "description_model", "notes"])
        task.collections.set(form.cleaned_data["collections"])

    def construct_change_message(self, request: HttpRequest, form: Any, formsets: Any, add: bool = False) -> Any:
        changes = super().construct_change_message(request, form, formsets, add)
        for change in changes if "review" in form.changed_data else ():
            if "name" not in (changed := change["changed"]):
                changed["fields"] = [
                    f"Review to {form.instance.review}" if label == "Review" else label for label in changed["fields"]
                ]
        return changes

    @admin.display(description="Goals", ordering="title")
    def format_goals(self, task: Task) -> str:
        return task.title if len(task.title) <= 90 else f"{task.title[:89]}…"

    @admin.display(description="Repository")
    def get_repository_name(self, task: Task) -> str:
        return task.build.repository.name

    @admin.display(description="Review", ordering="review")
    def format_review(self, task: Task) -> str:
        return (
            _format_badge(task.review, task.review)
            if task.verified
            else _format_badge("failed", f"{task.review}, not verified")
        )

    @admin.display(description="Difficulty", ordering="difficulty")
    def format_difficulty(self, task: Task) -> str:
        return _format_badge(task.difficulty, task.difficulty)

    @admin.display(description="Screening")
    def format_labels(self, task: Task) -> str:
        return ", ".join(task.labels) or ("clean" if task.screened else "")

    @admin.display(description="Tags")
    def format_tags(self, task: Task) -> str:
        return ", ".join(tag.name for tag in task.tags.all())

    @admin.display(description="Size")
    def format_size(self, task: Task) -> str:
        return (
            f"{task.difficulty.capitalize()}. Proof lines: {task.proof_lines}. Tactic steps: {task.tactic_steps}. "
            f"Helpers: {task.helpers}. Depth: {task.depth}."
        )

    @admin.display(description="Screening")
    def render_screening(self, task: Task) -> str:
        return render_to_string("tasks/screening.html", {"task": task})

    @admin.display(description="Gradings")
    def format_gradings_link(self, task: Task) -> str:
        url = reverse("admin:grading_grading_changelist", query={"task__id__exact": task.pk})
        return format_html('<a href="{}">{} so far</a>', url, task.gradings.count())


def _format_badge(css_class: str, text: str) -> str:
    return format_html('<span class="badge {}">{}</span>', css_class, text)


@admin.register(Collection, Tag)
class GroupAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    """`tasks` is excluded because its widget would load every task. Use the task list's actions."""

    list_display = ["name", "format_tasks_link"]
    search_fields = ["name"]
    ordering = ["name"]
    exclude = ["tasks"]
    actions = export_actions.EXPORTS
    formfield_overrides = SHORT_TEXT

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        groups: QuerySet[Any] = super().get_queryset(request).annotate(size=Count("tasks"))
        return groups

    @admin.display(description="Tasks", ordering="size")
    def format_tasks_link(self, group: Any) -> str:
        return format_task_list_link(f"{group.size:,}", **{group._meta.model_name: group.pk})
