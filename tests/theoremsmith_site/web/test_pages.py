import html
import io
import re
import zipfile

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from runs.models import Event, Repository, Run, Scan, Slot, Task, Theorem
from runs.views.graph_layout import HEIGHT, Shape, compute_layout
from tests.runs.llm.conftest import endpoint  # noqa: F401
from tests.runs.llm.endpoint import MODEL, create_failure, create_reply
from tests.support.factories import list_page_paths, populate_database
from tests.support.responses import assert_error
from tests.theoremsmith_site.web.conftest import GOAL, PROOF_FRAGMENT

MARKUP = '<blink x="y">`</pre>'


def extract_text(page):
    return " ".join(html.unescape(re.sub("<[^>]+>", "", page)).split())


def test_every_page_escapes_html(task, curator):
    Task.objects.update(title=MARKUP, description=MARKUP, description_model=MARKUP, trivial=MARKUP, leaked=MARKUP)
    Slot.objects.update(name=MARKUP, statement=MARKUP, proof=MARKUP, description=f"`{MARKUP}")
    Theorem.objects.update(name=MARKUP, doc=MARKUP, detail=MARKUP)
    Repository.objects.update(name=MARKUP)
    Run.objects.update(name=MARKUP, error=MARKUP, options={"theorems": [MARKUP]})
    task.tags.create(name=MARKUP)
    task.collections.create(name=MARKUP)
    task.extensions.create(state="done", text=MARKUP, summary=MARKUP, model=MARKUP)
    task.extensions.create(state="running").append_log([("extension", MARKUP)])
    suggestion = dict.fromkeys(("name", "goal", "file", "statement", "description"), MARKUP)
    scan = Scan.objects.create(state="done", theorems=[suggestion], note=MARKUP)
    pages = {path: curator.get_page(path) for path in list_page_paths(task)}
    pages["scan"] = curator.get_page("/runs/new/", scan=scan.pk, source=MARKUP)
    pages["graded"] = curator.post(f"/tasks/{task.pk}/try/", {GOAL: '"<blink>"'}).text
    pages["grading"] = curator.get_page(f"/admin/grading/grading/{task.gradings.latest('pk').pk}/change/")
    assert [path for path, page in pages.items() if "<blink" in page] == []
    assert sum("&lt;blink" in page for page in pages.values()) > 15


def test_query_counts_do_not_depend_on_row_counts(task, curator):
    def count_queries():
        counts = {}
        for path in list_page_paths(task):
            curator.get_page(path)  # the first request fills caches
            with CaptureQueriesContext(connection) as queries:
                curator.get_page(path)
            counts[path] = len(queries)
        return counts

    populate_database(task, curator.user, 4)
    baseline_counts = count_queries()
    populate_database(task, curator.user, 120)
    assert count_queries() == baseline_counts


def test_the_file_browser_serves_only_solver_files(task, member):
    root = f"/tasks/{task.pk}/files/"
    assert "Prove `Sorting.length_sort`" in member.get_page(root)
    source = extract_text(member.get_page(f"{root}environment/Sorting/Contents.lean"))
    assert "xs.length := sorry" in source and PROOF_FRAGMENT not in source
    for path in (f"solution/{GOAL}", "tests/slots.json", "environment/../../secret_key", "/etc/passwd", "environ"):
        member.get_page(root + path, 404)
        assert_error(member.call_api("get", root + path), 404, "Not Found")


def test_only_the_complete_download_holds_the_proofs(task, curator):
    def read_archive(name):
        archive = zipfile.ZipFile(io.BytesIO(curator.get(f"/tasks/{task.pk}/{name}").getvalue()))
        return {path.removeprefix(f"{task.pk}/"): archive.read(path) for path in archive.namelist()}

    solver, complete = read_archive("solver.zip"), read_archive("complete.zip")
    assert {path.partition("/")[0] for path in complete.keys() - solver.keys()} == {"solution"}
    assert [path for path, data in complete.items() if PROOF_FRAGMENT.encode() in data] == [f"solution/{GOAL}"]


def test_an_invalid_form_keeps_its_input(member):
    response = member.post("/runs/new/", {"source": "/srv/x", "action": "forge", "theorems": ["a", "b, c"]})
    assert "THEOREMSMITH_ALLOWED_SOURCES" in response.text and 'value="a, b, c"' in response.text
    response = member.post("/runs/new/", {"source": "example", "action": "mine", "limit": "-1"})
    assert "greater than or equal to 0" in response.text
    assert not Run.objects.exists()


def test_the_run_page_omits_absent_notes(task, member):
    assert "None" not in extract_text(member.get_page(f"/runs/{task.runs.get().pk}/"))


def test_examples_come_from_the_setting(member, settings):
    settings.EXAMPLES = ["owner/a|A note", "owner/b"]
    assert re.findall(r"\?source=(owner/\w)", page := member.get_page("/")) == ["owner/a", "owner/b"]
    assert "A note" in page


def test_a_theorem_is_found_and_its_cut_previewed_without_making_it(task, member):
    version = f"/repositories/versions/{task.build.key}/"
    search_page = member.get_page(version, q="twice SORT")
    assert re.findall(r"theorems=([^\"]+)", search_page) == ["Sorting.Order%3ASorting.sort_sort"]
    preview = member.get_page(f"{version}preview/", theorems="Sorting.Order:Sorting.sort_sort")
    roles = dict(re.findall(r"<title>Sorting\.(\w+) \((\w+)\)", preview))
    assert (roles["sort_sort"], roles["sorted_place"], roles["mem_place"]) == ("goal", "helper", "stays")
    assert "Did you mean Sorting.sort_sort" in member.get_page(f"{version}preview/", 400, theorems="sort_sort")
    assert Task.objects.count() == 1


@pytest.mark.django_db(transaction=True)
def test_a_failed_run_is_retried_from_its_stage_and_deleted_without_its_task(task, member):
    member.post(f"/repositories/versions/{task.build.key}/run/", {"theorems": "Sorting.nothing"})
    run = Run.objects.get(owner=member.user)
    assert "no theorem Sorting.nothing" in member.get_page(f"/runs/{run.pk}/")
    run.update_fields(options={"theorems": ["Sorting.length_sort"]})
    assert "2 proofs to fill in" in member.post(f"/runs/{run.pk}/retry/", follow=True).text
    log = member.get_page(f"/runs/{run.pk}/log.txt")
    assert log.count("[probe] Theorems") == 1 and "[clone]" not in log
    member.post(f"/runs/{run.pk}/delete/")
    assert not Event.objects.filter(job=run.job_id).exists() and Task.objects.get().verified


@pytest.mark.django_db(transaction=True)
def test_mining_from_the_page_fills_the_plots(task, member):
    payload = {"source": "example", "action": "mine", "name": "*.sum_*", "min_helpers": "1", "screen": "no"}
    outcome = extract_text(member.post("/runs/new/", payload, follow=True).text)
    assert "theorems11 verified tasks1" in outcome and "Filtered 10" in outcome and "Screen" not in outcome
    Theorem.objects.filter(name="Sorting.mem_sort").update(skipped="proved_by_rfl")
    Task.objects.filter(pk=task.pk).update(difficulty="hard", leaked="here", screened=True)
    plots = extract_text(member.get_page(f"/repositories/{task.build.repository_id}/"))
    for figure in ("Goal of a task: 2", "Skipped: 1", "Not mined: 8", "Proved by rfl 1", "Hard 1", "Leaked 1"):
        assert figure in plots
    assert "sum_sort" not in (leaked := member.get_page("/tasks/", label="leaked")) and task.title in leaked


@pytest.mark.django_db(transaction=True)
def test_an_extension_is_shown_and_kept_after_a_failed_retry(task, curator, endpoint):  # noqa: F811
    first = "theorem first (xs : List Nat) : xs.length = (Sorting.sort xs).length := (Sorting.length_sort xs).symm"
    second = "theorem second (xs : List Nat) : xs.length ≤ (Sorting.sort xs).length := Nat.le_of_eq (first xs)"
    endpoint.enqueue_responses(create_reply(f"```lean\n{first}\n\n{second}\n```"), create_failure(402))
    panel = extract_text(curator.post(f"/tasks/{task.pk}/extension/").text)
    assert second in panel and MODEL in panel
    retried = curator.call_api("post", f"/tasks/{task.pk}/extend").json()["id"]
    assert curator.call_api("get", f"/extensions/{retried}").json()["state"] == "failed"
    panel = extract_text(curator.get_page(f"/tasks/{task.pk}/extension/"))
    assert second in panel and "The earlier extension is kept" in panel


def test_the_layout_has_no_overlap_and_handles_cycles():
    goal, left, right, shared = (Shape(f"N.{name}", "helper") for name in ("goal", "left", "right", "shared"))
    retained = [Shape(f"N.kept{number}", "stays") for number in range(13)]
    goal.uses, left.uses, right.uses = [left, right, shared, *retained], [right, shared], [left]
    layout = compute_layout([goal, left, right, shared, *retained])
    assert (layout.hidden_count, goal.label) == (3, "goal")
    assert len({(shape.x, shape.y) for shape in layout.shapes}) == len(layout.shapes) == 14
    assert all(0 < s.y <= layout.height - HEIGHT and s.x + s.width <= layout.width for s in layout.shapes)


@pytest.mark.parametrize("query", ["page=x", "page=99", "run=²", f"run={'9' * 40}", "label=x", "state=x", "scan=x"])
def test_invalid_query_parameters_do_not_return_500(task, member, query):
    for path in ("/", "/tasks/", "/runs/new/"):
        assert "notice error" not in member.get_page(f"{path}?{query}").partition("</code> still running?")[2]
    assert "must not contain a NUL" in member.get_page("/tasks/?q=%00", 400)
