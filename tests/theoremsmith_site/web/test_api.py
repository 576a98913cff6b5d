import json
import shutil
from contextlib import ExitStack

import pytest

from grading import api as grading_api
from grading.batches.chunks import claim_chunk, create_batch
from grading.models import Batch, Grading
from grading.targets import get_shared_pool
from runs.models import Build, Run, Slot
from runs.pipeline.start import create_run
from runs.sources.address import parse_source
from tests.support.responses import assert_error
from tests.theoremsmith_site.web.conftest import GOAL, HELPER
from theoremsmith_site.api import api


@pytest.mark.django_db(transaction=True)
def test_scan_forge_and_grade_through_the_api(task, member):
    scan = member.call_api("post", "/scans", {"source": "example"}).json()["id"]
    suggestions = member.call_api("get", f"/scans/{scan}").json()["theorems"]
    goal = next(suggestion["goal"] for suggestion in suggestions if suggestion["name"] == "Sorting.mem_sort")
    created = member.call_api("post", "/runs", {"source": "example", "theorems": [goal]})
    assert created.status_code == 201
    run = member.call_api("get", f"/runs/{created.json()['id']}").json()
    assert [stage["state"] for stage in run["stages"]] == ["done"] * 7
    assert member.call_api("get", "/runs?limit=1").json()["items"][0]["id"] == run["id"]
    assert_error(member.call_api("get", f"/runs?offset={10**30}"), 422, "offset")

    task_path = f"/tasks/{run['result']['task']}"
    assert [item["title"] for item in member.call_api("get", f"/tasks?run={run['id']}").json()["items"]] == [goal]
    (slot,) = member.call_api("get", task_path).json()["slots"]
    assert f"answers/{slot['answer_file']}" in member.call_api("get", f"{task_path}/files").json()
    assert slot["statement"] in member.call_api("get", f"{task_path}/files/environment/{slot['file']}").text
    assert member.call_api("get", f"{task_path}/download").getvalue().startswith(b"PK")
    answers = {slot["answer_file"]: "by induction xs <;> simp_all [sort, mem_place]"}
    assert member.call_api("post", f"{task_path}/grade", {"answers": answers, "solver": "script"}).json()["reward"] == 1
    assert Grading.objects.get(solver="script", origin="api").user == member.user


def test_events_follow_a_cursor_to_the_end(member, monkeypatch):
    monkeypatch.setattr("runs.api.jobs.MAX_EVENTS_PER_RESPONSE", 2)
    run = create_run(parse_source("example"), owner_id=member.user.pk)
    run.append_log([("clone", word) for word in "abc"])

    def read_after(cursor):
        item = member.call_api("get", f"/runs/{run.pk}/events?after={cursor}").json()
        return "".join(event["text"] for event in item["events"]), item["cursor"], item["finished"]

    assert [read_after(2), read_after(3)] == [("c", 3, False), ("", 3, False)]
    member.call_api("post", f"/runs/{run.pk}/cancel")
    assert [read_after(0), read_after(2)] == [("ab", 2, False), ("c", 3, True)]
    assert member.call_api("post", f"/runs/{run.pk}/retry").json()["state"] == "queued"
    response = member.call_api("post", f"/runs/{run.pk}/retry")
    assert response.status_code == 400 and "Only a failed or cancelled run" in response.json()["detail"]


def test_mining_takes_its_filters(member):
    payload = {"source": "example", "kind": "mine", "filters": {"limit": 5, "screen": False}}
    run = member.call_api("post", "/runs", payload).json()
    assert (run["options"]["limit"], run["stages"][-1]["name"]) == (5, "verify")


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"source": "file:///srv/repository"}, 400),
        ({"source": "example", "theorem": "misspelt"}, 422),
        ({"source": "example", "rev": "\0"}, 422),
        ({"source": "example", "theorems": ["\ud800"]}, 422),
        ({"source": "example", "filters": {"limit": 1}}, 400),
        ({"source": "example", "kind": "mine", "filters": {"limit": -1}}, 400),
        ({"source": "example", "kind": "mine", "filters": {"limits": 1}}, 422),
        ({"source": "example", "kind": "mine", "filters": {"name": "\0"}}, 422),
        ("{not json", 400),
    ],
)
def test_a_bad_request_starts_nothing(member, body, status):
    response = member.call_api("post", "/runs", body)
    assert (response.status_code, "detail" in response.json(), Run.objects.count()) == (status, True, 0)


def test_an_oversized_request_returns_413_with_the_limit(task, member, settings):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 2 << 20
    response = member.call_api("post", f"/tasks/{task.pk}/grade", {"answers": {GOAL: "x" * (2 << 20)}})
    assert (response.status_code, response.json()) == (413, {"detail": "A request may be at most 2 MB."})


@pytest.mark.parametrize("answer", ["rfl", "by exact \0", "by exact \ud800"])
def test_a_wrong_answer_gets_its_share_and_reason(task, member, answer):
    verdict = member.call_api(
        "post", f"/tasks/{task.pk}/grade", {"answers": task.get_solution() | {GOAL: answer}}
    ).json()
    assert (verdict["reward"], verdict["share"]) == (0, 0.5)
    assert [slot["reason"] == "proved" for slot in verdict["slots"]] == [False, True]


def test_a_full_pool_returns_503_and_records_nothing(task, member, settings):
    settings.GRADE_WAIT, pool = 0.01, get_shared_pool()
    with ExitStack() as stack:
        for _ in range(pool.size):
            pool._semaphore.acquire()
            stack.callback(pool._semaphore.release)
        response = member.call_api("post", f"/tasks/{task.pk}/grade", {"answers": task.get_solution()})
        page = member.post(f"/tasks/{task.pk}/try/", {GOAL: "by my_words"})
    assert (response.status_code, response["Retry-After"]) == (503, "1") and "busy" in response.json()["detail"]
    assert page.status_code == 503 and "busy" in page.text and "by my_words" in page.text
    assert not Grading.objects.filter(user=member.user).exists()


def test_a_grader_error_is_not_reward_zero(task, member):
    Slot.objects.update(module="Sorting.Gone")
    response = member.call_api("post", f"/tasks/{task.pk}/grade", {"answers": task.get_solution()})
    assert response.status_code == 500 and list(response.json()) == ["detail"]
    assert Grading.objects.get(user=member.user).reward is None


def test_a_pruned_build_is_rebuilt_by_the_worker(task, member):
    shutil.copytree(task.build.source_directory, Build(key="pruned").source_directory)
    Build.objects.update(key="pruned")
    assert "length_place" in member.get_page(f"/tasks/{task.pk}/picture/")
    responses = [member.call_api("post", f"/tasks/{task.pk}/grade", {"answers": task.get_solution()}) for _ in range(2)]
    assert [response.status_code for response in responses] == [503, 200]


@pytest.mark.django_db(transaction=True)
def test_a_batch_gives_its_verdicts_in_order_from_any_cursor(task, member, curator, monkeypatch):
    monkeypatch.setattr("grading.batches.chunks.CHUNK_ENTRIES", 2)
    monkeypatch.setattr(grading_api, "MAX_CHUNKS_PER_RESPONSE", 2)
    answers = [task.get_solution(), {}, task.get_solution() | {GOAL: "\0"}, {HELPER: "sorry"}, task.get_solution()]
    created = member.call_api(
        "post", "/batches", {"entries": [{"task": task.pk, "answers": entry_answers} for entry_answers in answers]}
    )
    url = f"/batches/{created.json()['id']}"

    def read_after(cursor):
        item = member.call_api("get", f"{url}?after={cursor}").json()
        return [verdict["share"] for verdict in item["verdicts"]], item["cursor"], item["finished"]

    assert [read_after(0), read_after(3)] == [([1, 0, 0.5, 0], 4, False), ([0, 1], 5, True)]
    Batch.objects.update(owner=curator.user)
    assert_error(member.call_api("get", url), 404, "Not Found")
    assert curator.call_api("delete", url).status_code == 204
    assert Grading.objects.filter(origin="batch").count() == 5


def test_workers_take_different_chunks(task):
    batch = create_batch([(task.pk, {})] * 60)
    with claim_chunk(batch) as first, claim_chunk(batch) as second, claim_chunk(batch) as third:
        assert (first.start, second.start, third) == (0, 50, None)
    with claim_chunk(batch) as reclaimed:
        assert reclaimed == first


def test_a_batch_is_rejected_for_an_unknown_task_or_a_full_queue(task, member, monkeypatch):
    entry = {"task": task.pk, "answers": {}}
    response = member.call_api("post", "/batches", {"entries": [entry, entry | {"task": "nothing"}]})
    assert response.status_code == 400 and "Entry 1: nothing" in response.json()["detail"]
    monkeypatch.setattr(grading_api, "MAX_PENDING_ENTRIES", 1)
    response = member.call_api("post", "/batches", {"entries": [entry] * 2})
    assert response.status_code == 503 and "The grader is busy" in response.json()["detail"]
    assert not Batch.objects.exists()


def test_every_operation_declares_a_typed_response_schema():
    document = api.get_openapi_schema()
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            ((status, response),) = operation["responses"].items()
            assert int(status) == 204 or all(media["schema"] for media in response["content"].values()), (method, path)
    assert '"additionalProperties": true' not in json.dumps(document)
