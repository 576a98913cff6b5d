"""Attempts, error types, cancellation and visibility, for every job type."""

import time
from unittest import mock

import pytest
from django.db import OperationalError

from grading.batches.chunks import create_batch
from lean.errors import CancelledError, InfrastructureError, InputError, ProcessCrashError, SmithError
from lean.host import acquire_lock
from runs.jobs.executor import MAX_ATTEMPTS, run_to_completion
from runs.jobs.registry import get_handler
from runs.models import Export, Job, Run, Scan
from runs.pipeline.verification import VerificationError

pytestmark = pytest.mark.django_db(transaction=True)

JOB_FACTORIES = {
    "forge": lambda task: Run.objects.create(),
    "mine": lambda task: Run.objects.create(kind="mine"),
    "scan": lambda task: Scan.objects.create(),
    "extension": lambda task: task.extensions.create(),
    "export": lambda task: Export.objects.create(format="zip"),
    "batch": lambda task: create_batch([(task.pk, {})]),
    "reverification": lambda task: Job.objects.create(job_type="reverification", arguments={"task_ids": [task.pk]}),
}


def patch_step(job, side_effect):
    return mock.patch.object(get_handler(job.job_type), "run_step", side_effect=side_effect)


def test_an_unexpected_exception_fails_the_job_after_max_attempts():
    job = Scan.objects.create()
    with (
        patch_step(job, KeyError("bug")) as run_step,
        pytest.raises(InfrastructureError, match=r"after 3 attempts.*KeyError"),
    ):
        run_to_completion(job)
    assert run_step.call_count == MAX_ATTEMPTS
    assert "Attempt 2 of 3 failed" in job.log_tail


def test_a_completed_step_resets_the_attempt_count():
    job = Scan.objects.create()
    with patch_step(job, [KeyError(), KeyError(), False, KeyError(), KeyError(), True]):
        assert run_to_completion(job).state == "done"


def test_a_database_outage_uses_no_attempt():
    job = Scan.objects.create()
    with patch_step(job, [*[OperationalError()] * MAX_ATTEMPTS, True]):
        for _ in range(MAX_ATTEMPTS):
            with pytest.raises(OperationalError):
                run_to_completion(job)
        assert (run_to_completion(job).state, job.failed_attempt_count) == ("done", 0)


@pytest.mark.parametrize(
    "error", [InputError("a"), InfrastructureError("b"), VerificationError("c"), ProcessCrashError("d", 1)]
)
def test_a_waiting_command_raises_the_class_of_the_stored_error(error):
    job = Scan.objects.create()
    with patch_step(job, error) as run_step:
        for instance in (job, Scan.objects.get()):
            with pytest.raises(SmithError) as raised:
                run_to_completion(instance)
            assert (type(raised.value), str(raised.value)) == (type(error), str(error))
    assert run_step.call_count == 1


@pytest.mark.parametrize("job_type", JOB_FACTORIES)
def test_a_running_job_is_watched_and_cancelled_through_the_api(task, curator, job_type):
    job = JOB_FACTORIES[job_type](task)

    def wait_for_cancellation(job, context):
        context.log("started")
        assert curator.call_api("post", f"/jobs/{job.job_id}/cancel").json()["state"] == "running"
        while True:
            context.raise_if_cancelled()
            time.sleep(0.01)

    with patch_step(job, wait_for_cancellation), pytest.raises(CancelledError):
        run_to_completion(job)
    status = curator.call_api("get", f"/jobs/{job.job_id}").json()
    assert (status["id"], status["type"], status["state"]) == (job.job_id, job_type, "cancelled")
    log = curator.call_api("get", f"/jobs/{job.job_id}/events").json()
    assert ([event["text"] for event in log["events"]], log["finished"]) == (["started"], True)


@pytest.mark.parametrize(
    ("job_type", "other_user_status", "owner_status"),
    [("forge", 200, 200), ("scan", 200, 200), ("batch", 404, 200), ("extension", 404, 404), ("export", 404, 404)],
)
def test_the_job_page_follows_the_visibility_of_the_job_type(
    task, member, curator, job_type, other_user_status, owner_status
):
    job = JOB_FACTORIES[job_type](task)
    path = f"/jobs/{job.job_id}/"
    member.get_page(path, other_user_status)
    assert member.call_api("get", f"{path}events").status_code == other_user_status
    assert member.post(f"{path}cancel/").status_code == (403 if other_user_status == 200 else 404)
    job.update_fields(owner=member.user)
    member.get_page(path, owner_status)
    with acquire_lock(job.lock_path):
        assert "Cancelling" in curator.post(f"{path}cancel/", follow=True).text
    assert "badge cancelled" in curator.post(f"{path}cancel/", follow=True).text


def test_a_cancelled_batch_reports_that_it_has_finished(task, member):
    batch = create_batch([(task.pk, {})], owner_id=member.user.pk)
    member.call_api("post", f"/jobs/{batch.job_id}/cancel")
    status = member.call_api("get", f"/batches/{batch.pk}").json()
    assert (status["state"], status["verdicts"], status["finished"]) == ("cancelled", [], True)
