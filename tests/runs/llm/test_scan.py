import json

import pytest
from django.core.management import call_command
from django.utils import timezone
from huey.contrib.djhuey import HUEY

from lean.errors import InputError
from lean.host import acquire_lock
from runs import tasks
from runs.jobs.executor import run_to_completion
from runs.jobs.queue import enqueue_job
from runs.models import Scan
from runs.models.job import HEARTBEAT_TIMEOUT
from runs.scan.start import create_scan
from runs.sources.address import parse_source
from tests.runs.llm.endpoint import MODEL, create_failure, create_reply

pytestmark = pytest.mark.django_db(transaction=True)

MODEL_SELECTION = {
    "theorems": [
        {"name": "Tiny:Tiny.le_double", "description": "A number is at most its double."},
        {"name": "Tiny.invented", "description": "There is no such theorem."},
    ]
}


def run_scan(source):
    return run_to_completion(create_scan(source))


def drain_queue():
    while task := HUEY.dequeue():
        HUEY.execute(task)


def test_scan_lists_ten_theorems_without_an_api_key_or_a_build(capsys):
    call_command("scan", "example", "--json")
    result = json.loads(capsys.readouterr().out)
    assert len(result["theorems"]) == 10
    assert result["model"] is None
    assert "THEOREMSMITH_API_KEY" in result["note"]
    candidate = next(theorem for theorem in result["theorems"] if theorem["goal"] == "Sorting.sorted_sort")
    assert candidate["description"] == "Insertion sort returns a sorted list."
    assert candidate["statement"] == "theorem sorted_sort (xs : List Nat) : Sorted (sort xs)"
    assert not Scan.objects.get().build.toolchain


def test_model_selection_uses_only_statements_and_is_padded_by_ranking(endpoint, tiny_package):
    endpoint.enqueue_responses(create_reply(MODEL_SELECTION))
    scan = run_scan(parse_source(str(tiny_package)))
    assert [(theorem["name"], theorem["description_model"]) for theorem in scan.theorems] == [
        ("Tiny.le_double", MODEL),
        ("Tiny.double_eq", ""),
        ("Tiny.double_succ", ""),
        ("Tiny.double_le_iff", ""),
    ]
    assert "ranking and doc comments serve for the rest" in scan.note
    assert "at most its double" in Scan.objects.get().log_tail
    assert "double m ≤ double n ↔ m ≤ n" in endpoint.requests_received
    assert "hush" not in endpoint.requests_received


def test_a_scan_is_cached_by_version_unless_the_model_failed(endpoint, tiny_package):
    source = parse_source(str(tiny_package))
    endpoint.enqueue_responses(
        create_failure(402), create_reply("I cannot."), create_reply(MODEL_SELECTION), create_reply(MODEL_SELECTION)
    )
    assert "no credit" in run_scan(source).note
    assert "not the JSON" in run_scan(source).note
    assert run_scan(source).theorems == run_scan(source).theorems
    assert len(endpoint.requests) == 3
    (tiny_package / "README.md").write_text("Another version")
    assert run_scan(source).model == MODEL
    assert len(endpoint.requests) == 4


def test_scan_of_a_package_without_theorems_raises_input_error(tiny_package):
    (tiny_package / "Tiny.lean").write_text("def one := 1\n")
    with pytest.raises(InputError, match="Found no theorem"):
        run_scan(parse_source(str(tiny_package)))
    assert Scan.objects.get().state == "failed"


def test_recovery_runs_an_orphaned_scan_exactly_once(endpoint, tiny_package):
    endpoint.enqueue_responses(create_reply(MODEL_SELECTION))
    scan = enqueue_job(create_scan(parse_source(str(tiny_package))))
    with acquire_lock(scan.lock_path):
        scan.update_fields(state="running")
        drain_queue()
    assert not endpoint.requests
    Scan.objects.update(updated_at=timezone.now() - HEARTBEAT_TIMEOUT)
    for _ in range(2):
        tasks.recover_work.call_local()
    drain_queue()
    assert (Scan.objects.get().state, len(endpoint.requests)) == ("done", 1)
