"""LLM goal selection and description generation in a forge run."""

import json

import pytest
from django.db import connection

from lean.context import NULL_CONTEXT
from runs.jobs.executor import run_to_completion
from runs.models import Task
from runs.models.options import ForgeOptions
from runs.pipeline import forge, prepare
from runs.pipeline.start import create_run
from runs.sources.address import parse_source
from runs.task_files.files import build_task_files
from tests.runs.llm.endpoint import API_KEY, MODEL, ScriptedResponse, create_failure, create_reply

pytestmark = pytest.mark.django_db(transaction=True)

SELECTION_REPLY = create_reply({"theorems": [{"name": "Tiny.double_eq", "description": "It is chosen."}]})
DESCRIPTION_REPLY = create_reply(
    {
        "paragraph": "Show that doubling is\nmultiplication by two.",
        "theorems": [
            {"name": f"Tiny.{name}", "description": f"All about {name}."} for name in ("double_eq", "double_succ")
        ],
    }
)


def cut_theorems(source, *theorems):
    """Run the clone, select and cut stages on `source` for `theorems`; return the run and its task."""
    run = create_run(parse_source(str(source)), ForgeOptions(theorems))
    for stage in (prepare.clone_source, forge.select_goals, forge.cut_task):
        stage(run, NULL_CONTEXT)
    return run, Task.objects.get(pk=run.result.task)


def test_model_selects_and_describes_goals_without_receiving_proofs(endpoint, tiny_package):
    endpoint.enqueue_responses(create_failure(429, f"{API_KEY} is busy"), SELECTION_REPLY, DESCRIPTION_REPLY)
    run = run_to_completion(create_run(parse_source(str(tiny_package))))
    task = run.tasks.get()
    assert (task.title, task.verified) == ("Tiny.double_eq", True)
    assert run.result.goals_note == f"{MODEL} chose the goals."
    assert list(task.slots.values_list("description", "description_model")) == [
        ("Doubling multiplies by two.", ""),
        ("All about double_succ.", MODEL),
    ]
    files = build_task_files(task)
    assert b"\nShow that doubling is multiplication by two.\n" in files["instruction.md"].read()
    assert json.loads(files["task.json"].read())["description_model"] == MODEL
    assert "hush" not in endpoint.requests_received
    log = "\n".join(run.events.values_list("text", flat=True))
    assert "Show that doubling" in log
    assert "[key] is busy" in log


def test_run_records_fallback_reasons_and_preserves_an_edited_description(endpoint, tiny_package, settings):
    endpoint.enqueue_responses(
        create_reply({"theorems": [{"name": "Tiny.invented", "description": "It is invented."}]}), create_failure(402)
    )
    run, task = cut_theorems(tiny_package)
    assert run.result.goals_note.startswith("Ranking chose the goals. The model chose none")
    assert "no credit" in run.result.description_note
    assert (task.description, task.description_model) == ("", "")

    settings.LLM_API_KEY = ""
    run, same_task = cut_theorems(tiny_package)
    assert same_task == task
    assert all("set THEOREMSMITH_API_KEY" in note for note in (run.result.goals_note, run.result.description_note))

    def generate_chunks_after_concurrent_edit():
        Task.objects.update(description="Edited description.")
        connection.close()
        yield from DESCRIPTION_REPLY.chunks

    settings.LLM_API_KEY = API_KEY
    endpoint.enqueue_responses(ScriptedResponse(generate_chunks_after_concurrent_edit()))
    for _ in range(2):
        _, task = cut_theorems(tiny_package, "Tiny.double_eq")
        assert (task.description, task.description_model) == ("Edited description.", "")
    assert len(endpoint.requests) == 3
