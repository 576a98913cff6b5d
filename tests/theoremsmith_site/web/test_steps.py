import pytest
from playwright.sync_api import expect

from grading.core.pool import GraderBusyError
from grading.models import Grading
from grading.views.sessions import SessionPool
from runs.builds.store import load_problem

STEPS = ["induction xs", "rfl", "rename_i x xs ih\nrw [sort, length_place, ih, List.length_cons]"]


def get_steps_url(task, goal=True):
    return f"/tasks/{task.pk}/slots/{task.slots.get(goal=goal).position}/"


@pytest.fixture
def post(task, member):
    return lambda action, steps, tactic="": member.post(
        get_steps_url(task), {"action": action, "step": steps, "tactic": tactic}
    )


def test_each_slot_links_to_a_page_that_needs_signing_in(task, member, client):
    assert get_steps_url(task) in member.get_page(f"/tasks/{task.pk}/")
    assert "1 goal<" in member.get_page(get_steps_url(task))
    assert "sign-in" in client.get(get_steps_url(task)).url
    member.get_page(f"/tasks/{task.pk}/slots/99/", status=404)


@pytest.mark.parametrize(
    ("tactic", "expected_error"),
    [("omega", "omega could not"), ("native_decide", "compiled code"), ("exact length_sort _", "Unknown identifier")],
)
def test_a_failed_step_stays_in_the_editor_with_the_error(post, tactic, expected_error):
    response = post("step", STEPS[:1], tactic)
    assert expected_error in response.text
    assert (response.context["steps"], response.context["tactic"]) == (("induction xs",), tactic)


def test_an_unfinished_proof_is_not_submitted(post):
    assert "1 goal<" in post("submit", STEPS[:2]).text
    assert not Grading.objects.filter(origin=Grading.Origin.PAGE)


def test_a_task_can_be_solved_one_slot_at_a_time(task, member, post):
    assert "Reward 0" in member.get(post("submit", STEPS).url).text
    last = member.post(
        get_steps_url(task, goal=False), {"action": "submit", "step": ["induction xs <;> grind [place]"]}
    )
    assert "Reward 1" in member.get(last.url).text


def test_stepping_undoing_and_submitting_in_a_browser(page, task):
    page.goto(get_steps_url(task))
    editor, heading = page.get_by_label("Next tactic"), page.locator("#goals h2")
    for step, goals in zip(STEPS, ["2 goals", "1 goal", "No goals"], strict=True):
        editor.fill(step)
        editor.press("Control+Enter")
        expect(heading).to_have_text(goals, timeout=60_000)
    page.get_by_role("button", name="Undo").click()
    expect(editor).to_have_value(STEPS[-1])
    page.get_by_role("button", name="Step").click()
    page.get_by_role("button", name="Submit for grading").click()
    expect(page.locator("#verdict")).to_contain_text("Reward 0", timeout=60_000)
    assert "length_place" in Grading.objects.get(origin=Grading.Origin.PAGE).answers["Sorting.length_sort.lean"]


def test_the_live_servers_are_bounded(task):
    sessions, problem = SessionPool(max_sessions=1), load_problem(task)
    first, second = problem.slots
    with sessions.acquire_session(problem, first, timeout=0) as earlier:
        with pytest.raises(GraderBusyError), sessions.acquire_session(problem, second, timeout=0):
            pass
        assert not earlier.replay_steps(["skip"]).error
    with sessions.acquire_session(problem, second, timeout=0):
        assert "not running" in earlier.replay_steps(["intros"]).error
