"""The pages that keep themselves up to date, and the worker behind the API, on a really started server."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from playwright.sync_api import expect

from grading.models import Chunk, Grading
from lean.errors import InputError
from lean.host import acquire_lock
from runs.models.job import State
from runs.pipeline.start import create_run
from runs.sources.address import parse_source
from tests.support.responses import assert_error
from tests.support.server import TIMEOUT_SECONDS, ServerProcess, get_shared_database_env, wait_until
from tests.theoremsmith_site.web.conftest import GOAL

pytestmark = pytest.mark.django_db(transaction=True)
MARKUP = '<img src=x onerror="window.hacked=1"><script>window.hacked=1</script>'


@pytest.fixture
def run(transactional_db):
    """A run whose lock is held, so that the server's worker skips it."""
    locked_run = create_run(parse_source("example"))
    with acquire_lock(locked_run.lock_path):
        locked_run.update_fields(state=State.RUNNING)
        yield locked_run


def append_lines(run, numbers):
    run.append_log([("build", f"line {number}") for number in numbers])


def get_log_lines(page):
    return "".join(page.locator("#log pre").all_text_contents()).splitlines()


def test_no_line_is_lost_or_repeated_by_a_reload_or_a_dead_server(page, server, run):
    append_lines(run, range(3))
    page.goto(f"/runs/{run.pk}/")
    expect(page.locator("#log-state")).to_have_text("Live · 3 lines")
    page.reload()
    append_lines(run, range(3, 600))
    expect(page.locator("#log-state")).to_have_text("Live · 600 lines")
    os.kill(server.wait_for_child("daphne"), signal.SIGKILL)
    expect(page.locator("#log-state")).to_have_text("Reconnecting")
    append_lines(run, range(600, 700))
    run.append_log([("verify", MARKUP), ("verify", f"error: {MARKUP}")])
    run.update_fields(progress={"label": MARKUP, "done": 2, "total": 5})
    expect(page.locator(".progress")).to_contain_text(f"{MARKUP}: 2 of 5")
    run.finish(State.FAILED, InputError(MARKUP))
    expect(page.locator("#log-state")).to_have_text("702 lines")
    assert get_log_lines(page) == [*(f"line {number}" for number in range(700)), MARKUP, f"error: {MARKUP}"]
    expect(page.locator("#outcome")).to_contain_text(MARKUP)
    expect(page.get_by_role("button", name="Retry")).to_be_visible()
    assert page.locator("main img, main script").count() == 0


def test_a_log_of_100_000_lines_loads_completely_and_auto_scrolls(page, run):
    append_lines(run, range(100_000))
    page.goto(f"/runs/{run.pk}/")
    expect(page.locator("#log-state")).to_have_text("Live · 100,000 lines")
    run.append_log([("build", "warning: the end")])
    expect(page.locator("#log .warning")).to_be_in_viewport()
    assert get_log_lines(page)[:-1] == [f"line {number}" for number in range(100_000)]
    page.locator("#log").press("Home")
    expect(page.locator("#log h3")).to_be_in_viewport()
    append_lines(run, range(300))
    expect(page.locator("#log-state")).to_have_text("Live · 100,301 lines")
    expect(page.locator("#log h3")).to_be_in_viewport()


def test_the_run_list_refreshes_and_keeps_its_filter(page, run):
    page.goto("/")
    expect(page.locator("#results .badge")).to_have_text("running")
    page.get_by_label("State").select_option("failed")
    expect(page.locator("#results")).to_contain_text("No run matches")
    run.finish(State.FAILED, InputError("No lakefile"))
    expect(page.locator("#results")).to_contain_text("No lakefile")
    page.get_by_role("link", name="example", exact=True).last.click()
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page.locator("#results")).to_contain_text("No runs yet")


def test_no_page_is_wider_than_a_phone(page, task):
    page.set_viewport_size({"width": 360, "height": 700})
    build = task.build
    for path in (
        *("/", "/runs/new/", "/tasks/", "/repositories/", "/account/", f"/runs/{task.runs.get().pk}/"),
        *(f"/tasks/{task.pk}/{tab}" for tab in ("", "files/", "try/")),
        *(f"/repositories/{build.repository_id}/", f"/repositories/versions/{build.key}/"),
    ):
        assert page.goto(path).ok
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path


def test_a_batch_resumes_after_a_worker_is_killed_and_is_graded_once(server, task, member):
    entries = [{"task": task.pk, "answers": task.get_solution() | ({GOAL: "rfl"} if n % 3 else {})} for n in range(170)]
    headers = {"Authorization": f"Bearer {member.token}"}
    with httpx.Client(base_url=f"{server.url}/api", headers=headers, trust_env=False, timeout=60) as api:
        batch = api.post("/batches", json={"entries": entries, "solver": "mixed"}).json()["id"]
        server.wait_for_child(" checker")
        os.kill(server.wait_for_child("run_huey"), signal.SIGKILL)
        assert Chunk.objects.filter(done=False).exists()
        result = wait_until(lambda: (status := api.get(f"/batches/{batch}").json())["finished"] and status)
    assert [verdict["reward"] for verdict in result["verdicts"]] == [int(n % 3 == 0) for n in range(170)]
    assert Grading.objects.filter(solver="mixed", user=member.user).count() == 170


def test_the_grading_handler_checks_tokens_and_returns_503_under_load(task, member):
    limits = {"THEOREMSMITH_POOL_SIZE": "1", "THEOREMSMITH_GRADE_WAIT": "0.05", "THEOREMSMITH_MAX_REQUEST_MB": "1"}
    headers, path = {"Authorization": f"Bearer {member.token}"}, f"/api/tasks/{task.pk}/grade"
    with (
        ServerProcess(get_shared_database_env() | limits, "--no-worker") as server_process,
        httpx.Client(base_url=server_process.url, headers=headers, trust_env=False, timeout=TIMEOUT_SECONDS) as api,
        ThreadPoolExecutor(12) as threads,
    ):
        payload = {"answers": task.get_solution()}
        assert_error(api.post(path, json=payload, headers={"Authorization": ""}), 401, "Unauthorized")
        assert_error(api.post("/api/tasks/nothing/grade", json=payload), 404, "Not Found")
        assert_error(api.post(path, json={"answers": {GOAL: "x" * (3 << 20)}}), 413, "may be at most")
        assert api.post(path, content=iter([b" " * (1 << 20)] * 3)).status_code in (400, 413)
        burst = list(threads.map(lambda _: api.post(path, json=payload), range(12)))  # while Lean is starting
        assert {response.status_code for response in burst} == {200, 503}
        assert all(r.json()["reward"] if r.is_success else r.headers["Retry-After"] for r in burst)
        assert api.post(path, json=payload).json()["reward"] == 1
    assert Grading.objects.filter(origin="api").count() == 1 + sum(response.is_success for response in burst)
