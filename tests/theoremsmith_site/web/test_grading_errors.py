"""Invalid answer keys and recording failures, in the API and on the pages."""

from unittest import mock

import pytest
from django.db import OperationalError

from grading.models import Batch, Grading
from tests.theoremsmith_site.web.conftest import GOAL
from tests.theoremsmith_site.web.test_steps import STEPS, get_steps_url


@pytest.mark.django_db(transaction=True)
def test_api_accepts_prefixed_keys(task, member):
    answers = {f"answers/{name}": text for name, text in task.get_solution().items()}
    assert member.call_api("post", f"/tasks/{task.pk}/grade", {"answers": answers}).json()["reward"] == 1
    batch = member.call_api("post", "/batches", {"entries": [{"task": task.pk, "answers": answers}]}).json()
    assert member.call_api("get", f"/batches/{batch['id']}").json()["verdicts"][0]["reward"] == 1
    assert [grading.answers for grading in Grading.objects.filter(user=member.user)] == [task.get_solution()] * 2


def test_api_rejects_an_unknown_key(task, member):
    body = {"answers": {"typo.lean": "rfl"}}
    for path, request in ((f"/tasks/{task.pk}/grade", body), ("/batches", {"entries": [body | {"task": task.pk}]})):
        response = member.call_api("post", path, request)
        assert response.status_code == 400
        assert "typo.lean" in response.json()["detail"] and GOAL in response.json()["detail"]
    assert not Batch.objects.exists() and not Grading.objects.filter(user=member.user).exists()


def test_verdict_is_returned_when_recording_fails(task, member, caplog):
    with mock.patch.object(Grading.objects, "bulk_create", side_effect=OperationalError("database is locked")):
        assert (
            member.call_api("post", f"/tasks/{task.pk}/grade", {"answers": task.get_solution()}).json()["reward"] == 1
        )
        assert "Reward 1" in member.post(f"/tasks/{task.pk}/try/", task.get_solution()).text
        assert "REWARD=0" in member.post(get_steps_url(task), {"action": "submit", "step": STEPS}).text
    assert caplog.text.count("database is locked") == 3
