import io
import re
import zipfile

import pytest
from django.urls import reverse

from runs.jobs.queue import requeue_all_jobs
from runs.models import Collection, Export, Submission, Task
from tests.support.responses import assert_error


@pytest.fixture
def post_form(admin_client, immediate_queue, django_capture_on_commit_callbacks):
    """Return a function that POSTs `form` as staff, follows redirects, runs queued jobs and returns the HTML."""

    def send_form(url, **form):
        with django_capture_on_commit_callbacks(execute=True):
            return admin_client.post(url, form, follow=True).text

    return send_form


@pytest.fixture
def run_action(post_form):
    def send_form(action, *rows, **form):
        url = reverse(f"admin:runs_{rows[0]._meta.model_name}_changelist")
        return post_form(url, action=action, _selected_action=[row.pk for row in rows], **form)

    return send_form


def get_solvers_panel(client, task):
    return client.get(reverse("task-solvers", args=[task.pk])).text


def extract_row_texts(page):
    rows = re.findall(r"(?s)<tr.*?</tr>", page)
    return [" ".join(re.sub(r"<[^>]*>", " ", row).split()) for row in rows]


def test_oddish_button_is_disabled_with_a_reason_when_the_api_key_is_unset(admin_client, first_task, oddish, settings):
    assert reverse("task-solvers", args=[first_task.pk]) in admin_client.get(reverse("task", args=[first_task.pk])).text
    assert "<button>Run on Oddish" in get_solvers_panel(admin_client, first_task)
    settings.ODDISH_API_KEY = ""
    assert "<button disabled>Run on Oddish" in (page := get_solvers_panel(admin_client, first_task))
    assert "ODDISH_API_KEY is not set" in page


def test_submission_requires_confirmation_and_ignores_a_repeated_form(admin_client, post_form, first_task, oddish):
    url = reverse("task-oddish", args=[first_task.pk])
    assert "Anyone will be able to read" in admin_client.get(url).text
    assert "confirmation is missing" in post_form(url)
    assert oddish.get_calls("run") == []
    post_form(url, seen=0)
    assert '<a href="http://dash/share"' in get_solvers_panel(admin_client, first_task)
    Submission.objects.update(state="done", reward=0)
    post_form(url, seen=0)
    assert len(oddish.get_calls("run")) == 1 and "reward 0" in get_solvers_panel(admin_client, first_task)
    post_form(url, seen=1)
    assert len(oddish.get_calls("run")) == 2
    assert "http://dash/share" in admin_client.get(reverse("admin:runs_submission_changelist")).text


def test_non_staff_user_can_view_pass_rates_but_not_submissions_or_exports(
    client, django_user_model, first_task, oddish
):
    first_task.submissions.create(name="one", state="done", public_url="http://dash/share")
    first_task.gradings.create(origin="import", solver="<lab>", reward=1)
    client.force_login(django_user_model.objects.create(username="solver"))
    assert "&lt;lab&gt; 100% 1 of 1 0" in extract_row_texts(page := get_solvers_panel(client, first_task))
    assert "Oddish" not in page and "dash" not in page
    assert_error(client.post(reverse("task-oddish", args=[first_task.pk]), {"seen": 1}), 403, "need a staff account")
    assert client.get(reverse("admin:runs_export_archive", args=[1])).url.startswith("/admin/login/")


def test_the_admin_action_requires_confirmation_and_skips_submitted_tasks(run_action, tasks, oddish):
    tasks["third"].submissions.create(name="one", state="done")
    assert "Anyone will be able to read" in run_action("run_on_oddish", *tasks.values())
    assert oddish.get_calls("run") == []
    page = run_action("run_on_oddish", *tasks.values(), confirmed="yes")
    assert "Queued 1 task." in page and "Left out 1 task. It was submitted before." in page
    run_action("run_on_oddish", *tasks.values(), confirmed="yes")
    assert len(oddish.get_calls("run")) == 1


def download_archive(client, export):
    response = client.get(reverse("admin:runs_export_archive", args=[export.pk]))
    return zipfile.ZipFile(io.BytesIO(b"".join(response.streaming_content)))


@pytest.mark.django_db(transaction=True)
def test_export_action_creates_an_archive_that_is_deleted_with_its_row(admin_client, run_action, tasks):
    Task.objects.filter(title="third").update(review="rejected")
    assert "Nothing to export" in run_action("export_harbor", tasks["third"])
    run_action("export_harbor", *tasks.values())
    export = Export.objects.get()
    archive, task_path = download_archive(admin_client, export), f"harbor-{export.pk}/{tasks['first'].pk}"
    assert [name for name in archive.namelist() if name.endswith("task.toml")] == [f"{task_path}/task.toml"]
    assert archive.getinfo(f"{task_path}/tests/test.sh").external_attr >> 16 & 0o100
    assert "left out 1" in admin_client.get(reverse("admin:runs_export_changelist")).text
    run_action("delete_selected", export, post="yes")
    assert (list(export.archive.parent.iterdir()), Task.objects.count()) == ([], 2)


@pytest.mark.django_db(transaction=True)
def test_dataset_card_title_is_the_collection_name(admin_client, run_action, first_task):
    (collection := Collection.objects.create(name="Chosen")).tasks.add(first_task)
    run_action("export_dataset", collection)
    export = Export.objects.get()
    assert b"# Chosen" in download_archive(admin_client, export).read(f"dataset-{export.pk}/README.md")


@pytest.mark.django_db(transaction=True)
def test_an_export_is_requeued_after_its_worker_crashes(first_task, immediate_queue):
    (export := Export.objects.create(format="zip", state="running")).tasks.add(first_task)
    (export.archive.with_suffix(".part") / export.archive.stem / "half-written").mkdir(parents=True)
    requeue_all_jobs()
    assert (Export.objects.get().state, list(export.archive.parent.iterdir())) == ("done", [export.archive])


def test_the_admin_lists_pass_rates_by_model_and_by_task(admin_client, tasks):
    for title, solver, reward in [("first", "a", 1), ("first", "b", 0), ("first", "b", None), ("third", "b", 0)]:
        tasks[title].gradings.create(origin="import", solver=solver, reward=reward)
    (collection := Collection.objects.create(name="Chosen")).tasks.add(tasks["first"])
    Task.objects.update(difficulty="easy")

    def get_rows(**query):
        page = admin_client.get(reverse("admin:runs_passrate_changelist"), query).text
        return [row for row in extract_row_texts(page) if "%" in row]

    assert get_rows(o="3") == ["a 1 100% 1 of 1 0", "b 2 0% 0 of 2 1", "third Easy 0% 0 1 0", "first Easy 50% 1 2 1"]
    assert get_rows(solver="b", collections__id__exact=collection.pk) == ["b 1 0% 0 of 1 1", "first Easy 0% 0 1 1"]
