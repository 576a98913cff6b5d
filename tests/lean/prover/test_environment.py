import pytest

from lean.prover import Server
from lean.prover.message import ParseError, ServerError, TacticFailure


def test_added_constant_is_visible_only_to_new_states(new_server):
    earlier_state = new_server.goal_start("Nat")
    new_server.env_add("mystery", [], "Nat → Nat", "fun n => n + 1", is_theorem=False)
    new_server.env_add("same", ["u"], "∀ (α : Sort u) (a : α), a = a", "fun _ _ => rfl")
    assert new_server.env_inspect("mystery") == {"type": {"pp": "Nat → Nat"}, "isUnsafe": False}
    assert new_server.check_proof(new_server.goal_tactic(new_server.goal_start("mystery 1 = 2"), "simp [mystery]"))
    assert sorted(name for name in new_server.env_catalog("Init", invert_filter=True)) == ["dmystery", "tsame"]
    with pytest.raises(TacticFailure, match="Unknown identifier"):
        new_server.goal_tactic(earlier_state, "exact mystery 1")


@pytest.mark.parametrize(
    ("name", "value", "expected_message"), [("wrong", "trivial", "mismatch"), ("Nat.add", "rfl", "already")]
)
def test_env_add_rejects_invalid_constant_with_a_string_error(server, name, value, expected_message):
    with pytest.raises(ServerError, match=expected_message) as raised:
        server.env_add(name, [], "1 = 1", value)
    assert isinstance(raised.value.args[0], str)


def test_inspect_describes_each_kind_of_constant(server):
    info = server.env_inspect("Function.comp", print_value=True, print_dependency=True)
    assert info["module"] == "Init.Prelude"
    assert info["sourceStart"]["line"] < info["sourceEnd"]["line"]
    assert info["sourceUri"].endswith("Init/Prelude.lean")
    assert info["value"]["pp"].endswith("f (g x)")
    assert (info["typeDependency"], info["valueDependency"]) == ([], [])
    assert server.env_inspect("Or")["inductInfo"]["ctors"] == ["Or.inl", "Or.inr"]
    assert server.env_inspect("Or.inr")["constructorInfo"] == {
        "induct": "Or",
        "cidx": 1,
        "numParams": 2,
        "numFields": 1,
    }
    assert [rule["nFields"] for rule in server.env_inspect("Nat.rec")["recursorInfo"]["rules"]] == [0, 1]
    with pytest.raises(ServerError, match="Unknown constant"):
        server.env_inspect("nothing")


def test_env_catalog_lists_kinds_and_excludes_unsafe_constants(server):
    catalog = set(server.env_catalog("Init.Prelude"))
    assert {"iNat", "cNat.succ", "rNat.rec", "dNat.add", "aClassical.choice", "qQuot.mk", "tNat.le_refl"} <= catalog
    assert not {"dunsafeCast", "tNat.add_comm"} & catalog


def test_env_module_read_lists_constants_and_imports(server):
    info = server.env_module_read("Init.Data.Nat.Basic")
    assert "Nat.add_comm" in info["constNames"]
    assert all(module.startswith("Init") for module in info["imports"])
    with pytest.raises(ServerError, match="not imported"):
        server.env_module_read("Lean.Expr")


def test_parse_splits_after_one_item(server):
    assert server.env_parse("intro x; apply a") == ("intro x", "; apply a")
    assert server.env_parse("α + 1, 2", category="term") == ("α + 1", ", 2")
    with pytest.raises(ParseError, match="expected"):
        server.env_parse("; intro")


def test_definitions_keep_their_scope_for_goals_and_files(new_server):
    new_server.load_definitions('namespace Here\ndef two := 2\nopen List\nnotation "⟦" x "⟧" => x + two')
    assert new_server.expr_type("reverse [⟦1⟧]") == "List Nat"
    assert new_server.check_compile("example : two = 2 := rfl")[0].messages == []
    with pytest.raises(ServerError, match="Unknown identifier"):
        new_server.load_definitions("def three := 3\ndef bad : Nat := nothing")
    with pytest.raises(ServerError, match="Unknown constant"):
        new_server.env_inspect("Here.three")


def test_a_header_and_its_additions_can_be_saved_and_loaded(new_server, tmp_path):
    with Server(imports=[]) as server:
        with pytest.raises(ServerError, match="Unknown constant"):
            server.env_inspect("Nat")
        server.load_header("import Std.Data.HashMap\nopen Std")
        server.load_definitions("def table : HashMap Nat Nat := {}")
        server.env_save(tmp_path / "saved")
    earlier_state = new_server.goal_start("True")
    new_server.env_load(tmp_path / "saved")
    assert new_server.expr_type("table") == "HashMap Nat Nat"
    assert new_server.goal_tactic(earlier_state, "trivial").is_solved


@pytest.mark.parametrize("name", ["«#1»", "«x✝»", "«?a b»"])
def test_escaped_names_round_trip(new_server, name):
    code = f"axiom {name} : False\ntheorem user : False := {name}"
    assert new_server.check_compile(code, new_constants=True)[0].new_constants == [name]
    new_server.load_definitions(code)
    assert f"a{name}" in new_server.env_catalog("Init", invert_filter=True)
    assert new_server.env_inspect("user", print_value=True, print_dependency=True)["valueDependency"] == [name]
    assert new_server.env_inspect(name)["type"] == {"pp": "False"}
    state = new_server.goal_tactic(new_server.goal_start("False"), "exact user")
    assert new_server.check_proof(state, axioms=new_server.check_proof(state).axioms)
