import re

import pytest
from django.contrib.admin.models import LogEntry

from runs.models import Collection, Slot, Task
from runs.task_files.instruction import render_instruction
from tests.support.factories import populate_database
from tests.support.responses import assert_error
from tests.theoremsmith_site.web.conftest import GOAL

TASK_LIST_URL = "/admin/runs/task/"


def run_action(curator, action, task_ids, query="", **fields):
    return curator.post(
        TASK_LIST_URL + query, {"action": action, "_selected_action": task_ids, **fields}, follow=True
    ).text


def submit_change_form(curator, task, **changes):
    slots = {
        f"slots-{n}-{key}": value for n, s in enumerate(task.slots.all()) for key, value in _get_slot_fields(s).items()
    }
    form = {"review": task.review, "description": task.description, "slots-TOTAL_FORMS": 2, "slots-INITIAL_FORMS": 2}
    return curator.post(f"{TASK_LIST_URL}{task.pk}/change/", form | slots | changes)


def _get_slot_fields(slot):
    return {"id": slot.pk, "task": slot.task_id, "description": slot.description.replace("\n", "\r\n")}


def test_edits_appear_in_the_instruction_and_the_history(task, curator):
    Task.objects.update(description="By a model.", description_model="some/model")
    Slot.objects.update(description="Two\nlines.", description_model="some/model")
    collection = Collection.objects.create(name="first")
    changes = {"description": "Sorting keeps length.", "slots-0-description": "The goal.", "notes": "Private."}
    assert (
        submit_change_form(curator, task, review="approved", collections=[collection.pk], **changes).status_code == 302
    )
    task = Task.objects.get()
    assert (
        "Sorting keeps length." in (instruction := render_instruction(task))
        and "The goal." in instruction
        and "Private" not in instruction
    )
    assert [task.description_model, *(slot.description_model for slot in task.slots.all())] == ["", "", "some/model"]
    assert list(collection.tasks.all()) == [task]
    history = curator.get_page(f"{TASK_LIST_URL}{task.pk}/history/")
    assert "carla" in history and "Review to approved" in history


def test_a_task_that_is_not_verified_cannot_be_approved(task, curator):
    Task.objects.update(verified=False)
    assert "Only a verified task" in submit_change_form(curator, task, review="approved").text
    assert "Left out 1 task" in run_action(curator, "approve_tasks", [task.pk])
    assert Task.objects.get().review == "draft"


def test_actions_apply_to_all_that_a_filter_selects_and_are_recorded(task, curator):
    populate_database(task, curator.user, 120)
    LogEntry.objects.all().delete()
    assert len(re.findall("field-format_goals", curator.get_page(TASK_LIST_URL, label="leaked"))) == 14
    assert len(re.findall("field-format_goals", curator.get_page(TASK_LIST_URL, run=task.runs.get().pk))) == 1
    assert "Set 40 tasks to rejected" in run_action(curator, "reject_flagged", [task.pk], select_across=1)
    assert "Set 81 tasks to approved" in run_action(
        curator, "approve_tasks", [task.pk], "?review__exact=draft", select_across=1
    )
    assert not Task.objects.filter(review="approved").exclude(trivial="", leaked="").exists()
    assert LogEntry.objects.filter(user=curator.user).count() == 121


@pytest.mark.parametrize(("action", "field"), [("add_to_collection", "collections"), ("add_tag", "tags")])
def test_selected_tasks_are_added_to_the_group_named_in_the_form(task, curator, action, field):
    populate_database(task, curator.user, 8)
    form_page = run_action(curator, action, [task.pk], "?label=trivial", select_across=1, index=0)
    assert "Add 2 tasks" in form_page
    hidden_fields = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', form_page))
    curator.post(f"{TASK_LIST_URL}?label=trivial", hidden_fields | {"name": " quick "})
    assert set(Task.objects.filter(**{f"{field}__name": "quick"})) == set(Task.objects.exclude(trivial=""))
    (link,) = re.findall(r'href="([^"]+)">2<', curator.get_page(f"/admin/runs/{field[:-1]}/", q="quick"))
    assert len(re.findall("field-format_goals", curator.get_page(link))) == 2


@pytest.mark.django_db(transaction=True)
def test_reverifying_unmarks_a_task_whose_proof_no_longer_holds(task, curator):
    Slot.objects.filter(answer_file=GOAL).update(proof="rfl\n")
    run_action(curator, "reverify_tasks", [task.pk])
    assert not Task.objects.get().verified
    assert "No longer verified" in curator.get_page("/admin/admin/logentry/")


def test_extending_without_a_model_shows_an_error(task, curator):
    assert "No model is configured" in run_action(curator, "extend_tasks", [task.pk])


def test_gradings_are_read_only(task, curator):
    grading = task.gradings.get(reward=1)
    url = f"/admin/grading/grading/{grading.pk}"
    assert "REWARD=1" in curator.get_page(f"{url}/change/")
    assert_error(curator.post(f"{url}/change/", {"reward": 0}), 403, "may not do that")
    assert_error(curator.post(f"{url}/delete/", {"post": "yes"}), 403, "may not do that")
    changelist = curator.get_page("/admin/grading/grading/", task__id__exact=task.pk, reward=1)
    assert "reward 1" in changelist and "reward 0" not in changelist
