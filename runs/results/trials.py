"""Reads the trials in a Harbor job directory, or in the output of `oddish pull`. The files are untrusted."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypedDict, cast

from lean.errors import InputError

NAME_SEPARATOR = "--"
"""Separates the task id from the unique suffix in an Oddish task name. No task id contains it."""
# The agent caused these, so its answers still count. Older Harbor versions do not write `reward_valid`.
AGENT_EXCEPTIONS = {
    "AgentTimeoutError", "NonZeroAgentExitCodeError", "ContextWindowExceededError", "ContextLengthExceededError",
    "OutputTokenExceededError", "OutputLengthExceededError", "AgentSafetyRefusalError", "ContentPolicyViolationError",
}  # fmt: skip
VERIFIER_EXCEPTIONS = {
    "VerifierTimeoutError", "RewardFileNotFoundError", "RewardFileEmptyError", "VerifierOutputParseError",
    "AddTestsDirError", "DownloadVerifierDirError",
}  # fmt: skip
ODDISH_FINAL_STATUSES = ("success", "failed", "skipped", "cancelled")


class Usage(TypedDict, total=False):
    input_tokens: float
    output_tokens: float
    cost_usd: float


@dataclass(frozen=True)
class Trial:
    key: str
    """A stable identifier, which makes importing idempotent."""
    task_id: str
    agent: str
    model: str
    finished: bool
    reward: int | None
    """As the harness reported it. None after a harness error."""
    error_message: str
    answers: Path | None
    """None unless the agent ran to completion and the harness saved its answers."""
    usage: Usage


def read_trials(directory: Path) -> Iterator[Trial | str]:
    """Yield each trial, or an error message that names the unreadable file."""
    task_files = sorted(directory.glob("tasks/*/task.json"))
    result_files = sorted(
        file for file in (directory / "result.json", *directory.glob("*/result.json")) if file.is_file()
    )
    if not (task_files or result_files):
        raise InputError(f"{directory} is neither a Harbor job directory nor a directory written by `oddish pull`.")
    for file in task_files or result_files:
        try:
            yield from _read_oddish_trials(file, directory) if task_files else _read_harbor_trials(file)
        except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            yield f"{file} cannot be read: {error!r}"


def _read_harbor_trials(file: Path) -> list[Trial]:
    """Return one trial, or none if `file` contains a job's totals."""
    result = json.loads(file.read_bytes())
    if "trial_name" not in result:
        return []
    error = result.get("exception_info") or {}
    exception_type = error.get("exception_type", "")
    reward = _parse_reward(((result.get("verifier_result") or {}).get("rewards") or {}).get("reward"))
    is_valid = reward is not None and result.get(
        "reward_valid", not exception_type or exception_type in AGENT_EXCEPTIONS
    )
    error_message = (
        f"{exception_type}: {error.get('exception_message', '')}" if exception_type else "The verifier gave no reward."
    )
    model, agent_result = result["agent_info"].get("model_info") or {}, result.get("agent_result") or {}
    trial = Trial(
        key=f"harbor:{result['id']}",
        task_id=_parse_task_id(result["task_name"]),
        agent=str(result["agent_info"]["name"]),
        model="/".join(filter(None, (model.get("provider"), model.get("name")))),
        finished=bool(result.get("finished_at")),
        reward=reward if is_valid else None,
        error_message="" if is_valid else error_message,
        answers=_find_answers_directory(file.parent) if is_valid or exception_type in VERIFIER_EXCEPTIONS else None,
        usage=_parse_usage(
            agent_result.get("n_input_tokens"), agent_result.get("n_output_tokens"), agent_result.get("cost_usd")
        ),
    )
    return [trial]


def _glob_harbor_trials(directory: Path, pattern: str) -> list[Trial]:
    return [trial for file in sorted(directory.glob(pattern)) for trial in _read_harbor_trials(file)]


def _read_oddish_trials(file: Path, pull_directory: Path) -> list[Trial]:
    task = json.loads(file.read_bytes())
    # The other rows are reviews of a trial, and superseded attempts.
    rows = [row for row in task.get("trials") or [] if row.get("kind", "agent") == "agent"]
    return [
        _parse_oddish_trial(task["name"], row, pull_directory) for row in rows if not row.get("superseded_by_trial_id")
    ]


def _parse_oddish_trial(task_name: str, row: dict[str, Any], pull_directory: Path) -> Trial:
    reward = _parse_reward(row.get("reward")) if row["status"] == "success" else None
    trial = Trial(
        key=f"oddish:{row['id']}",
        task_id=_parse_task_id(task_name),
        agent=str(row["agent"]),
        model=str(row.get("model") or ""),
        finished=row["status"] in ODDISH_FINAL_STATUSES,
        reward=reward,
        error_message=str(row.get("error_message") or "Oddish gave no reward.") if reward is None else "",
        answers=None,
        usage=_parse_usage(row.get("input_tokens"), row.get("output_tokens"), row.get("cost_usd")),
    )
    # Harbor's result.json, if it was downloaded, also records errors of the model's API, and locates the answers.
    directory = pull_directory / "trials" / Path(row["id"]).name
    harbor_trials = _glob_harbor_trials(directory, "*/result.json") or _glob_harbor_trials(directory, "result.json")
    if len(harbor_trials) != 1:  # after a retry, only `row` identifies the final attempt
        return trial
    is_complete = not (directory / "_pull_errors").exists()  # a failed download would be graded as a wrong answer
    return replace(
        trial,
        reward=harbor_trials[0].reward,
        error_message=harbor_trials[0].error_message,
        answers=harbor_trials[0].answers if is_complete else None,
    )


def _parse_task_id(name: str) -> str:
    return name.rpartition("/")[2].partition(NAME_SEPARATOR)[0]


def _parse_reward(value: object) -> int | None:
    """The verifier writes only 0 or 1, so any other value is a harness error."""
    return int(value) if isinstance(value, int | float) and value in (0, 1) else None


def _parse_usage(*counts: object) -> Usage:
    fields = zip(("input_tokens", "output_tokens", "cost_usd"), counts, strict=True)
    usage = {name: count for name, count in fields if isinstance(count, int | float) and 0 <= count < float("inf")}
    return cast(Usage, usage)


def _find_answers_directory(trial_directory: Path) -> Path | None:
    """Harbor stores an artifact under its full path; older versions use only the last component."""
    for directory in (
        trial_directory.resolve() / "artifacts/app/answers",
        trial_directory.resolve() / "artifacts/answers",
    ):
        if directory.is_dir() and directory.resolve() == directory and any(directory.iterdir()):
            return directory
    return None
