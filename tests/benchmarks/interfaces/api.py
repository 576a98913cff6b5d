"""Times every API operation over HTTP, on a `serve` process with THEOREMSMITH_DATA. Fails if an operation is untimed.

Runs and scans use the bundled example, and the model is a stub with no latency.
"""

import argparse
import os
import statistics
import time
from collections import defaultdict

import httpx

from runs.models import Run
from runs.models.job import UNFINISHED
from tests.benchmarks.core.shared import sample_mined_tasks
from tests.benchmarks.interfaces.shared import (
    build_extension_reply,
    build_model_settings,
    find_public_task,
    generate_attempts,
)
from tests.runs.llm.endpoint import MockChatServer
from tests.support.server import ServerProcess, wait_until
from theoremsmith_site.accounts.links import ensure_first_account
from theoremsmith_site.models import Token

ROUNDS = 7


class TimedClient:
    """Records request durations in `times`, in milliseconds, keyed by (operation, query)."""

    def __init__(self, client):
        self.client, self.times = client, defaultdict(list)

    def __call__(self, operation, body=None, query="", **ids):
        method, path = operation.split()
        started = time.perf_counter()
        response = self.client.request(method, path.format(**ids) + query, json=body).raise_for_status()
        self.times[operation, query].append((time.perf_counter() - started) * 1000)
        return response.json() if response.content and "json" in response.headers["Content-Type"] else None

    def wait_until_finished(self, operation, **ids):
        return wait_until(lambda: (job := self(operation, **ids))["state"] not in UNFINISHED and job)


def time_reads(timed_client, tasks):
    run_id = tasks[0].runs.earliest("pk").pk
    for task in (tasks * ROUNDS)[:ROUNDS]:
        timed_client("GET /config")
        timed_client("GET /runs")
        timed_client("GET /runs/{run_id}", run_id=run_id)
        timed_client("GET /runs/{run_id}/events", run_id=run_id)
        for query in ("", "?limit=1000", "?q=e&label=clean"):
            timed_client("GET /tasks", query=query)
        timed_client("GET /tasks/{task_id}", task_id=task.pk)
        timed_client("GET /tasks/{task_id}/files", task_id=task.pk)
        timed_client(
            "GET /tasks/{task_id}/files/{path}", task_id=task.pk, path=f"environment/{task.slots.first().file}"
        )
        timed_client("GET /tasks/{task_id}/download", task_id=task.pk)


def time_gradings(timed_client, tasks, count):
    for task, answers, reward in generate_attempts(tasks[:1], ROUNDS):
        assert timed_client("POST /tasks/{task_id}/grade", {"answers": answers}, task_id=task.pk)["reward"] == reward
    attempts = sorted(generate_attempts(tasks, count), key=lambda entry: entry[0].pk)
    entries = [{"task": task.pk, "answers": answers} for task, answers, _ in attempts]
    started, batch_id, rewards = time.perf_counter(), timed_client("POST /batches", {"entries": entries})["id"], []
    while len(rewards) < count:
        time.sleep(0.25)
        verdicts = timed_client.client.get(f"/batches/{batch_id}?after={len(rewards)}").json()["verdicts"]
        rewards += [verdict["reward"] for verdict in verdicts]
    assert rewards == [reward for _, _, reward in attempts]
    print(f"A batch of {count} answers to {len(tasks)} tasks: {time.perf_counter() - started:.1f} s")
    for _ in range(ROUNDS):
        timed_client("GET /batches/{batch_id}", batch_id=batch_id)
    timed_client("DELETE /batches/{batch_id}", batch_id=batch_id)


def time_jobs(timed_client, task, endpoint):
    endpoint.enqueue_responses(build_extension_reply(task))
    extension_id = timed_client("POST /tasks/{task_id}/extend", task_id=task.pk)["id"]
    assert (
        timed_client.wait_until_finished("GET /extensions/{extension_id}", extension_id=extension_id)["state"] == "done"
    )
    timed_client.wait_until_finished(
        "GET /scans/{scan_id}", scan_id=timed_client("POST /scans", {"source": "example"})["id"]
    )
    for _ in range(ROUNDS):
        run_id = timed_client("POST /runs", {"source": "example", "theorems": ["Sorting.mem_sort"]})["id"]
        timed_client("POST /runs/{run_id}/cancel", run_id=run_id)
        wait_until(lambda run_id=run_id: timed_client.client.get(f"/runs/{run_id}").json()["state"] == "cancelled")
        timed_client("POST /runs/{run_id}/retry", run_id=run_id)
        job_id = Run.objects.get(pk=run_id).job_id
        timed_client("GET /jobs/{job_id}", job_id=job_id)
        timed_client("GET /jobs/{job_id}/events", job_id=job_id)
        timed_client("POST /jobs/{job_id}/cancel", job_id=job_id)
        timed_client("DELETE /runs/{run_id}", run_id=run_id)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--tasks", type=int, default=40, help="the number of distinct tasks in the batch")
    parser.add_argument("--answers", type=int, default=2000)
    options = parser.parse_args()
    tasks = sample_mined_tasks(options.source, options.tasks, 4)
    started = time.perf_counter()
    with MockChatServer() as endpoint, ServerProcess(os.environ | build_model_settings(endpoint)) as server:
        print(f"serve is ready after {time.perf_counter() - started:.2f} s")
        headers = {"Authorization": f"Bearer {Token.create_for_user(ensure_first_account(), 'benchmark')}"}
        with httpx.Client(base_url=f"{server.url}/api", headers=headers, timeout=None, trust_env=False) as client:
            time_reads(timed_client := TimedClient(client), tasks)
            time_gradings(timed_client, tasks, options.answers)
            time_jobs(timed_client, find_public_task(tasks), endpoint)
            paths = client.get("/openapi.json").json()["paths"]
        endpoint.shutdown()
    for (operation, query), times in sorted(timed_client.times.items(), key=lambda item: -statistics.median(item[1])):
        print(f"{statistics.median(times):8.1f} ms, first {times[0]:7.1f}  {operation}{query}")
    schema_operations = {f"{method.upper()} {path.removeprefix('/api')}" for path in paths for method in paths[path]}
    assert schema_operations == {operation for operation, _ in timed_client.times}


if __name__ == "__main__":
    main()
