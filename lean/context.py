"""The callbacks through which a long operation logs, reports progress and checks for cancellation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from lean.errors import CancelledError


@dataclass(frozen=True)
class ExecutionContext:
    """The callbacks are called frequently and from any thread, so they must be fast and thread-safe."""

    log: Callable[[str], None] = lambda line: None
    progress: Callable[[str, int, int], None] = lambda label, completed, total: None
    is_cancelled: Callable[[], bool] = lambda: False

    def raise_if_cancelled(self) -> None:
        if self.is_cancelled():
            raise CancelledError


NULL_CONTEXT = ExecutionContext()
