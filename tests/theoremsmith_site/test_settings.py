import os
import re

import pytest

from lean.errors import InfrastructureError
from tests.support.cli import ROOT, commit_all, write_tree
from theoremsmith_site.environment import load_dotenv, load_working_dotenv


@pytest.fixture
def environ(monkeypatch):
    monkeypatch.setattr(os, "environ", {"PATH": os.environ["PATH"], "KEPT": "outer"})
    return os.environ


def test_dotenv_accepts_bom_crlf_quotes_and_export(tmp_path, environ):
    (file := tmp_path / ".env").write_bytes('\ufeffA=1\r\n\r\n# note\r\nexport B = "/données/a b" \r\nKEPT=x'.encode())
    load_dotenv(file)
    assert (environ["A"], environ["B"], environ["KEPT"]) == ("1", "/données/a b", "outer")


@pytest.mark.parametrize("third_line", [b"just words", b"A=caf\xe9"])
def test_dotenv_error_names_the_invalid_line(tmp_path, environ, third_line):
    (file := tmp_path / ".env").write_bytes(b"A=1\n\n" + third_line + b"\n")
    with pytest.raises(InfrastructureError, match="line 3"):
        load_dotenv(file)


@pytest.mark.parametrize("kind", ["own", "package", "tracked"])
def test_dotenv_of_a_repository_is_ignored(tmp_path, monkeypatch, environ, kind):
    write_tree(tmp_path, {".env": "THEOREMSMITH_ISOLATION=none", "lakefile.toml" if kind == "package" else "x": ""})
    if kind == "tracked":
        commit_all(tmp_path)
    monkeypatch.chdir(tmp_path)
    load_working_dotenv()
    assert ("THEOREMSMITH_ISOLATION" in environ) == (kind == "own")


def test_the_reference_lists_exactly_the_settings_that_the_code_reads():
    def find_setting_names(*texts):
        return {name for text in texts for name in re.findall(r"\bTHEOREMSMITH_[A-Z_]*[A-Z]\b", text)}

    files = [
        file for package in ("lean", "grading", "runs", "theoremsmith_site") for file in (ROOT / package).rglob("*.py")
    ]
    assert find_setting_names(*(file.read_text() for file in files)) == find_setting_names(
        (ROOT / "docs/settings.md").read_text()
    )


def test_links_in_the_docs_resolve():
    def list_anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
        return {"", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)}

    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name} links to {file}"
            assert not anchor or anchor in list_anchors(target), f"{page.name} links to {file}#{anchor}"
