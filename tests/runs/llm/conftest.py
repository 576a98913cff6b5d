import pytest

from runs.llm import client
from tests.runs.llm.endpoint import API_KEY, MODEL, MockChatServer
from tests.support.cli import write_package

# The marker `hush` occurs in every proof and nowhere else.
TINY_SOURCE = """\
namespace Tiny

def double (n : Nat) : Nat := n + n

theorem double_succ (n : Nat) : double (n + 1) = double n + 2 := by
  have hush : double n = n + n := rfl
  rw [hush, double]
  omega

/-- Doubling multiplies by two. -/
theorem double_eq : ∀ n, double n = 2 * n
  | 0 => rfl
  | hush + 1 => by
    rw [double_succ, double_eq hush]
    omega

@[simp] theorem double_le_iff {m n : Nat} : double m ≤ double n ↔ m ≤ n := by
  unfold double -- hush
  omega

private theorem le_double (n : Nat) : n ≤ double n := by
  have hush := Nat.le_add_right n n
  exact hush

end Tiny
"""


@pytest.fixture
def endpoint(settings, monkeypatch):
    server = MockChatServer()
    settings.LLM_API_KEY, settings.LLM_BASE_URL, settings.LLM_MODEL = API_KEY, server.url, MODEL
    monkeypatch.setattr(client, "INITIAL_BACKOFF_SECONDS", 0)
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def tiny_package(tmp_path):
    return write_package(tmp_path / "tiny", TINY_SOURCE)
