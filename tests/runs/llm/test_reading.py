"""Parsing and ranking theorems from source text, as a scan does."""

import pytest

from lean.analysis.graph import Graph, write_dependency_graph
from lean.analysis.outline import OutlineCache
from lean.cut.plan import Planner
from lean.cut.rewrite import Rewriter
from runs.scan.ranking import list_candidates, rank_candidates
from runs.scan.theorems import parse_theorems
from tests.support.cli import write_package

SCOPED_SOURCE = """\
/- theorem commented : True := trivial /- nested -/
theorem still_commented : True := trivial -/
namespace A.B
@[expose] public section Named.Twice
def text := "
theorem quoted : True := trivial -- /-"
def quote := '"'
/-- Its doc. -/
@[simp, grind [x]]
protected theorem one : True := trivial
end Named.Twice
mutual
  private lemma two : True := trivial
end
open Nat in theorem _root_.three : True := trivial
macro "mk" : command => `(
  theorem made : True := trivial)
end B
theorem «four».{u} : True := trivial
end A
/-- Same line. -/ theorem «five six» : True := by
  skip
  trivial
#exit
theorem unread : True := trivial
"""


def test_names_follow_scopes_and_ignore_comments_and_literals():
    entries = list(parse_theorems(SCOPED_SOURCE))
    assert [entry.name for entry in entries] == ["A.B.one", "A.B.two", "three", "A.four", "«five six»"]
    assert [(entry.line, entry.is_private, entry.doc, entry.lines) for entry in (*entries[:2], entries[-1])] == [
        (10, False, "Its doc.", 1),
        (13, True, "", 1),
        (21, False, "Same line.", 2),
    ]


@pytest.mark.parametrize(
    ("statement", "proof"),
    [
        ("theorem t (h : 0 < n := by omega) : f (x := 1) = { a := 2 }", " := hush"),
        ("theorem t : |x| = {y | p y} ∧ (a || b)", "\n  | 0 => hush\n  | _ => by have := hush"),
        ("theorem t : Lawful f", " where\n  law := hush"),
        ('theorem t : f = fun x => ":= |"', " -- hush\n:= by\n  hush"),
    ],
)
def test_parsed_statement_excludes_the_proof(statement, proof):
    assert [entry.statement for entry in parse_theorems(statement + proof)] == [statement]


@pytest.mark.parametrize(
    "text",
    [
        "theorem t : let x := 1; x = 1 := by\n  have := hush",
        "theorem t : ∀ n, p n\n|0 => hush\n|_ => by have := hush",
        "theorem t : f = fun | 0 => 1 | _ => 2 := hush",
        "theorem t : x ∈ [0, 1[ := by\n  exact ]hush] (x := 1)",
    ],
)
def test_an_ambiguous_statement_is_empty(text):
    assert [entry.statement for entry in parse_theorems(text)] == [""]


@pytest.mark.parametrize("package", ["awkward", "nested"])
def test_parsed_theorems_match_the_compiled_ones(package, request, tmp_path):
    compiled_package = request.getfixturevalue(package)
    write_dependency_graph(compiled_package, tmp_path / "graph", 600)
    planner = Planner(Graph(tmp_path / "graph"), OutlineCache(compiled_package, tmp_path / "outlines", 600))
    root = compiled_package.workspace.root
    entries = list_candidates(root, compiled_package.workspace.package.relative_to(root).as_posix())
    assert len(entries) > len(planner.graph.theorems) * 0.7
    for candidate in entries:
        node = planner.find_theorem(candidate.goal)
        assert (node.module, compiled_package.modules[node.module]) == (candidate.module, candidate.file)
        expected_statement = Rewriter(planner.outlines).get_statement_text(
            node.module, planner.outlines[node.module].spans[node.full_name]
        )
        assert candidate.theorem.statement in (expected_statement, "")


def test_ranking_favours_long_proofs_with_helpers_and_excludes_ineligible_theorems(tmp_path):
    def format_theorem(name, line_count, last_tactic="trivial"):
        return f"theorem {name} : True := by\n" + "  skip\n" * (line_count - 1) + f"  {last_tactic}\n"

    eligible = [
        format_theorem("helper", 4),
        format_theorem("helped", 4, "exact helper"),
        format_theorem("long", 6),
        format_theorem("twin", 1),
    ]
    ineligible = [
        format_theorem("open_", 9, "sorry"),
        format_theorem("tainted", 9, "exact open_"),
        "theorem same : 1 = 1 := rfl\n",
    ]
    files = {
        "Tiny/Ineligible.lean": "".join(ineligible),
        "Tiny/Unimported.lean": format_theorem("twin", 20),
    }
    package = write_package(tmp_path, "import Tiny.Ineligible\n" + "".join(eligible), **files)
    assert [entry.goal for entry in rank_candidates(package, ".", 10)] == ["helped", "long", "helper", "Tiny:twin"]
