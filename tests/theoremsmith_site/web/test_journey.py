"""An end-to-end test in Chromium, against a `serve` that was started on an empty data directory."""

import io
import zipfile

from playwright.sync_api import expect

from tests.support.cli import CliRunner
from tests.support.server import ServerProcess, open_browser_page

WRONG_PROOF = "by\n  induction xs with\n  | nil => rfl\n  | cons x xs ih => exact nonsense"
CORRECT_PROOF = "by\n  induction xs <;> simp_all [sort, length_place]"
HELPER = "by\n  induction xs <;> grind [place]"


def test_sign_in_forge_grade_and_approve_in_a_browser(toolchain, tmp_path):
    with ServerProcess(CliRunner(tmp_path).env) as server, open_browser_page(server.url) as page:
        page.goto(server.wait_for_output(r"http\S+/sign-in/\S+"))
        page.get_by_role("link", name="Try the example").click()
        page.get_by_role("button", name="Scan theorems").click()
        expect(page.get_by_role("checkbox")).to_have_count(10)
        expect(page.locator("main")).to_contain_text("No model is configured")
        page.get_by_label("Sorting keeps the length of a list").check()
        page.get_by_role("button", name="Build task").click()

        log = page.locator("#log")
        page.wait_for_url("**/runs/1/")
        page.evaluate("window.neverReloaded = true")
        expect(log).to_contain_text("Building with Lean")
        initial_log = log.inner_text()
        expect(page.locator("h1 .badge")).to_have_text("done")
        assert log.inner_text().startswith(initial_log) and len(log.inner_text()) > len(initial_log)
        assert page.evaluate("window.neverReloaded")
        expect(page.locator(".stages li.done")).to_have_count(7)
        expect(page.locator(".shape text")).to_have_text(["length_sort", "length_place"])

        with page.expect_download() as download:
            page.get_by_role("link", name="For a solver").click()
        names = zipfile.ZipFile(io.BytesIO(download.value.path().read_bytes())).namelist()
        assert any(name.endswith("/tests/run_test.sh") for name in names)

        page.get_by_role("link", name="View files").click()
        for name in ("environment/", "Sorting/", "Contents.lean"):
            page.locator(".tree a", has_text=name).click()
        expect(page.locator(".line.slot")).to_have_count(2)

        page.get_by_role("link", name="Try an answer").click()
        goal, helper = (
            page.get_by_label("Proof of Sorting.length_sort"),
            page.get_by_label("Proof of Sorting.length_pl"),
        )
        goal.press_sequentially("\\all x\\1 by\nx")
        expect(goal).to_have_value("∀ x₁ by\n  x")
        goal.fill(WRONG_PROOF)
        helper.fill(HELPER)
        page.get_by_role("button", name="Grade").click()
        expect(page.locator("#verdict")).to_contain_text("Reward 0 · 1 of 2 proved")
        expect(page.locator(".line.has-error")).to_have_text("| cons x xs ih => exact nonsense")
        expect(page.locator(".line.has-error + .diagnostic")).to_contain_text("nonsense")
        goal.fill(CORRECT_PROOF)
        goal.press("Control+Enter")
        expect(page.locator("#verdict")).to_contain_text("Reward 1")
        expect(page.locator(".diagnostic.error")).to_have_count(0)
        expect(page.locator(".history li")).to_have_count(4)

        page.get_by_label("Site").get_by_role("link", name="Curate").click()
        page.locator("#action-toggle").check()
        page.locator("select[name=action]").select_option("approve_tasks")
        page.locator("button[name=index]").click()
        expect(page.locator(".field-format_review")).to_have_text("approved")

        page.goto("/api/docs")
        expect(page.locator("#swagger-ui")).to_contain_text("/api/batches")
        assert "Traceback" not in server.output
