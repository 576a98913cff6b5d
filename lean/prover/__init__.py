"""A proof engine with PyPantograph's API, backed by long-lived Lean processes. See `docs/prover.md`."""

from lean.prover.server import Server

__all__ = ["Server"]
