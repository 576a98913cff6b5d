"""Measures page load times with many tasks, the live log's latency, and the API's grading overhead.

    python -m tests.benchmarks.pages [--tasks 20000] [--only pages|log|api]

It forges the bundled example in a temporary data directory, copies that task's rows, and starts a real `serve`.
With DATABASE_URL set it populates that database, which must be empty.
"""

import argparse
import http.client
import json
import os
import random
import statistics
import time
from contextlib import closing

import django

os.environ.update(DJANGO_SETTINGS_MODULE="tests.settings", DJANGO_ALLOW_ASYNC_UNSAFE="1")
django.setup()

from django.conf import settings  # noqa: E402
from django.contrib.auth.models import User  # noqa: E402
from django.db import connection  # noqa: E402
from django.test.utils import CaptureQueriesContext  # noqa: E402

from grading.database import ensure_migrated  # noqa: E402
from grading.targets import get_shared_pool  # noqa: E402
from lean.context import NULL_CONTEXT  # noqa: E402
from lean.host import acquire_lock  # noqa: E402
from runs.builds.store import load_problem  # noqa: E402
from runs.jobs.executor import run_to_completion  # noqa: E402
from runs.jobs.log import open_job_log  # noqa: E402
from runs.models.options import ForgeOptions  # noqa: E402
from runs.pipeline.start import create_run  # noqa: E402
from runs.sources.address import parse_source  # noqa: E402
from tests.support.factories import list_page_paths, populate_database  # noqa: E402
from tests.support.server import ServerProcess, get_shared_database_env, open_browser_page  # noqa: E402
from tests.theoremsmith_site.web.conftest import GOAL, SignedInClient  # noqa: E402

ROUNDS = 7
RECORD_DELAYS_SCRIPT = """() => {
  window.delays = [];
  new MutationObserver((changes) => {
    for (const node of changes.flatMap((change) => [...change.addedNodes]))
      if (node.nodeType === Node.TEXT_NODE)
        for (const [, sent] of node.data.matchAll(/^at (\\d+)/gm)) delays.push(Date.now() - sent);
  }).observe(document.getElementById("log"), { childList: true, subtree: true });
}"""
MEASURE_SCROLL_SCRIPT = """async () => {
  const log = document.getElementById("log"), frames = [];
  for (let step = 0; step < 40; step++) {
    const started = performance.now();
    log.scrollTop = (log.scrollHeight * ((step * 17) % 40)) / 40;
    await new Promise(requestAnimationFrame);
    frames.push(performance.now() - started);
  }
  return frames;
}"""


def measure_milliseconds(function):
    started = time.perf_counter()
    function()
    return (time.perf_counter() - started) * 1000


def format_statistics(times):
    p95 = sorted(times)[len(times) * 95 // 100]
    return f"median {statistics.median(times):.1f} ms, p95 {p95:.1f}, max {max(times):.1f}"


def send_request(http_connection, method, path, headers, body=None):
    http_connection.request(method, path, body, headers)
    response = http_connection.getresponse()
    data = response.read()
    assert response.status == 200, (path, response.status)
    return data


def count_queries(client, path):
    client.get_page(path)
    with CaptureQueriesContext(connection) as queries:
        client.get_page(path)
    return len(queries)


def benchmark_pages(server, client, task, count):
    populate_database(task, client.user, 4)
    baseline_counts = {path: count_queries(client, path) for path in list_page_paths(task)}
    populate_database(task, client.user, count)
    cookie = {"Cookie": client.cookies[settings.SESSION_COOKIE_NAME].OutputString([])}
    print(f"\nWith {count:,} tasks: the median of {ROUNDS} loads over HTTP, and queries with 5 tasks and with all")
    with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as http_connection:
        medians = {}
        for path in baseline_counts:
            times = [
                measure_milliseconds(lambda path=path: send_request(http_connection, "GET", path, cookie))
                for _ in range(ROUNDS)
            ]
            medians[path] = statistics.median(times)
            print(f"{medians[path]:7.1f} ms {baseline_counts[path]:3} {count_queries(client, path):3}  {path}")
    print(f"Slowest: {max(medians.values()):.0f} ms, {max(medians, key=medians.get)}")


def benchmark_log(server, client):
    run, cookie = create_run(parse_source("example")), client.cookies[settings.SESSION_COOKIE_NAME]
    with acquire_lock(run.lock_path), open_browser_page(server.url) as page:
        page.context.add_cookies([{"name": cookie.key, "value": cookie.value, "url": server.url}])
        page.goto(f"/runs/{run.pk}/")
        page.get_by_text("Live").wait_for()
        page.evaluate(RECORD_DELAYS_SCRIPT)
        with open_job_log(run, "build", NULL_CONTEXT) as context:  # the log writer that stages use
            for _ in range(200):
                context.log(f"at {time.time() * 1000:.0f}")
                time.sleep(random.uniform(0, 0.05))
        page.get_by_text("200 lines").wait_for()
        print(f"\nA log line, from the stage to the page: {format_statistics(page.evaluate('delays'))}")
        run.append_log([("build", f"✔ [{n}/100000] Built Some.Module.Name{n} (312ms)") for n in range(99_800)])
        load_milliseconds = measure_milliseconds(lambda: (page.reload(), page.get_by_text("100,000 lines").wait_for()))
        print(f"100,000 lines: all on the page after {load_milliseconds:.0f} ms")
        print(f"Scrolling to an arbitrary offset: {format_statistics(page.evaluate(MEASURE_SCROLL_SCRIPT))}")
        run.cancel_and_delete()


def benchmark_api(server, client, task):
    headers = {"Authorization": f"Bearer {client.token}", "Content-Type": "application/json"}
    problem, path = load_problem(task), f"/api/tasks/{task.pk}/grade"
    print("\nOne answer, alternately on a warm pool in this process and through the API")
    with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as http_connection, get_shared_pool() as pool:
        for name, answers in (("valid", task.get_solution()), ("invalid", task.get_solution() | {GOAL: "by simp"})):
            body, pool_times, api_times, overhead_times = json.dumps({"answers": answers}), [], [], []
            for _ in range(220):
                pool_times.append(measure_milliseconds(lambda answers=answers: pool.grade_answers(problem, answers)))
                started = time.perf_counter()
                verdict = json.loads(send_request(http_connection, "POST", path, headers, body))
                api_times.append((time.perf_counter() - started) * 1000)
                overhead_times.append(api_times[-1] - verdict["seconds"] * 1000)
                assert verdict["reward"] == (name == "valid")
            print(
                f"{name}: pool {format_statistics(pool_times[20:])}\n{name}: API  {format_statistics(api_times[20:])}"
            )
            print(f"{name}: round trip minus the server's pool time: {format_statistics(overhead_times[20:])}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tasks", type=int, default=20_000)
    parser.add_argument("--only", choices=["pages", "log", "api"])
    options = parser.parse_args()
    settings.ALLOWED_HOSTS.append("testserver")
    ensure_migrated()
    task = run_to_completion(create_run(parse_source("example"), ForgeOptions(("Sorting.length_sort",)))).tasks.get()
    client = SignedInClient(User.objects.create_user("benchmark", is_staff=True))
    with ServerProcess(get_shared_database_env()) as server:
        if options.only in (None, "pages"):
            benchmark_pages(server, client, task, options.tasks)
        if options.only in (None, "log"):
            benchmark_log(server, client)
        if options.only in (None, "api"):
            benchmark_api(server, client, task)


if __name__ == "__main__":
    main()
