"""Runs the `oddish` executable. It is large and requires another Python version, so it is not a dependency."""

import json
import re
import shutil
from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path

from django.conf import settings

from lean.context import ExecutionContext
from lean.errors import InfrastructureError, ProcessTimeoutError, SmithError
from lean.process.runner import NETWORK_VARIABLES, Command, CommandResult, inherit_variables, run_command

INHERITED_VARIABLES = ("HOME", "TMPDIR", "ODDISH_API_URL", "ODDISH_DASHBOARD_URL", *NETWORK_VARIABLES)
# By default it wraps messages to the terminal width, and its tracebacks print local variables, including the API key.
PLAIN_OUTPUT_VARIABLES = {
    "COLUMNS": "2000",
    "NO_COLOR": "1",
    "_TYPER_STANDARD_TRACEBACK": "1",
    "TYPER_STANDARD_TRACEBACK": "1",
}
# Matches its output when it exited before requesting a trial, or when the service rejected the request. A network error
# matches only in `upload_task`: one can also occur while fetching the public URL, after the trial is queued.
NO_TRIAL_STARTED_PATTERN = re.compile(
    r"cannot start|Missing API token|Usage:|failed validation|Invalid task|No valid tasks"
    r'|Failed to (initialize|upload)|Failed to submit task: \{"detail"|, in upload_task'
)


class OutcomeUnknownError(SmithError):
    """`oddish run` may have started a trial before it exited."""


@dataclass(frozen=True)
class SubmitResult:
    remote_id: str
    url: str
    public_url: str


def get_unavailable_reason() -> str:
    """Return the reason why submitting is impossible, or "" if it is possible."""
    if not shutil.which(settings.ODDISH_BIN):
        return (
            f"The Oddish executable `{settings.ODDISH_BIN}` was not found. Install it with "
            "`uv tool install --python 3.14 oddish`, or set THEOREMSMITH_ODDISH_BIN."
        )
    return "" if settings.ODDISH_API_KEY else "ODDISH_API_KEY is not set."


def submit_task(directory: Path, agent: str, model: str, context: ExecutionContext) -> SubmitResult:
    """Publish a Harbor task and queue one trial. Any error but OutcomeUnknownError means none was queued."""
    arguments = ["run", str(directory), "-a", agent, "-m", model, "--publish", "--background", "--json"]
    try:
        result = _run_oddish(
            [*arguments, *(["-e", settings.ODDISH_ENV] if settings.ODDISH_ENV else [])], directory, context
        )
    except ProcessTimeoutError as error:
        raise OutcomeUnknownError(f"{error} THEOREMSMITH_ODDISH_SUBMIT_TIMEOUT sets that limit.") from error
    if not result.exit_code and (submit_result := _parse_submit_result(result.stdout.decode(errors="replace"))):
        return submit_result
    if result.exit_code and NO_TRIAL_STARTED_PATTERN.search(_get_output(result)):
        raise InfrastructureError(f"Oddish did not accept the task: {_get_error_summary(result)}")
    raise OutcomeUnknownError(
        f"`oddish run` exited with code {result.exit_code} and no task id: {_get_error_summary(result)}"
    )


def pull_results(remote_id: str, directory: Path, context: ExecutionContext, *, files: bool) -> None:
    """Download the records of task `remote_id` into `directory`."""
    arguments = ["pull", "--type", "task", "-o", str(directory), "--no-logs", "--files" if files else "--no-files"]
    if (result := _run_oddish([*arguments, remote_id], directory, context)).exit_code:
        raise InfrastructureError(f"Could not fetch the trial's status from Oddish: {_get_error_summary(result)}")


def _run_oddish(arguments: list[str], directory: Path, context: ExecutionContext) -> CommandResult:
    if reason := get_unavailable_reason():
        raise InfrastructureError(reason)
    env = {
        **inherit_variables(*INHERITED_VARIABLES),
        **PLAIN_OUTPUT_VARIABLES,
        "ODDISH_API_KEY": settings.ODDISH_API_KEY,
        "HARBOR_TELEMETRY": "0",
    }
    executable = Path(shutil.which(settings.ODDISH_BIN) or "").absolute()
    stderr_lines: deque[str] = deque(maxlen=1000)  # `CommandResult.tail` is too short for a traceback
    command = Command([executable, *arguments], directory.parent, env)
    capturing_context = ExecutionContext(stderr_lines.append, is_cancelled=context.is_cancelled)
    result = run_command(command, timeout=settings.ODDISH_SUBMIT_TIMEOUT, context=capturing_context, capture=True)
    return replace(result, tail="\n".join(stderr_lines))


def _parse_submit_result(stdout: str) -> SubmitResult | None:
    """`stdout` may contain notices before and after the JSON."""
    for match in re.finditer(r"^\{", stdout, re.MULTILINE):
        try:
            payload = json.JSONDecoder().raw_decode(stdout, match.start())[0]
            remote_id = payload["tasks"][0]["id"]
            if re.fullmatch(r"\w[\w.-]{0,199}", remote_id, re.ASCII):
                return SubmitResult(
                    remote_id,
                    _validate_url(payload.get("experiment_url")),
                    _validate_url(payload.get("public_experiment_url")),
                )
        except ValueError, LookupError, TypeError:
            continue
    return None


def _validate_url(value: object) -> str:
    """Return `value` only if it is an HTTP URL, because pages use it as an `href`."""
    return value if isinstance(value, str) and re.fullmatch(r"https?://[!-~]+", value) else ""


def _get_output(result: CommandResult) -> str:
    return result.tail or result.stdout.decode(errors="replace")


def _get_error_summary(result: CommandResult) -> str:
    lines = [" ".join(re.sub("[\0─-╿]", " ", line).split()) for line in _get_output(result).splitlines()]
    lines = [line for line in lines if line]
    in_traceback = any(line.startswith(("Traceback", 'File "')) for line in lines)
    return " ".join(lines[-1 if in_traceback else -4 :]).replace(settings.ODDISH_API_KEY, "[key]")[:1000]
