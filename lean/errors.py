"""Errors, classified by cause. Each message is written to be shown to the user."""


class SmithError(Exception):
    """The base class of expected errors. Commands print them without a traceback."""


class InputError(SmithError):
    """The repository, name or file that the user specified is invalid."""


class InfrastructureError(SmithError):
    """A dependency or resource of the host is missing or failed. The input may be valid."""


class ProcessStalledError(InfrastructureError):
    """A subprocess reached its wall-clock timeout with little CPU time: it was suspended, starved or blocked."""


class ProcessTimeoutError(SmithError):
    """A subprocess exceeded its timeout and was killed."""


class ProcessMemoryError(SmithError):
    """A subprocess exceeded its memory limit and was killed."""


class ProcessCrashError(SmithError):
    """A Lean process exited during a request, with exit code `code`."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code


class CancelledError(SmithError):
    """The user cancelled the operation."""

    def __init__(self) -> None:
        super().__init__("Cancelled.")
