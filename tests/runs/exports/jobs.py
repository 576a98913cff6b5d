"""Writes the output of Harbor and `oddish pull`. tests/integration checks it against the real programs."""

import json
import uuid

from tests.support.cli import write_tree


def build_harbor_result(task_name, reward, error=None, **overrides):
    return {
        "id": str(uuid.uuid4()),
        "task_name": task_name,
        "trial_name": "trial",
        "agent_info": {"name": "agent", "model_info": {"provider": "lab", "name": "model"}},
        "agent_result": {"n_input_tokens": 10, "n_output_tokens": 2, "cost_usd": None},
        "verifier_result": None if reward is None else {"rewards": {"reward": reward}},
        "exception_info": error and {"exception_type": error, "exception_message": "It broke."},
        "finished_at": "2027-01-01T00:00:00Z",
        **overrides,
    }


def write_trial(directory, result, answers=None):
    artifacts = {f"artifacts/app/answers/{name}": text for name, text in (answers or {}).items()}
    return write_tree(directory, {"result.json": json.dumps(result), **artifacts})


def build_oddish_task_json(name, *rows):
    trials = [
        {"id": f"remote-{index}", "agent": "claude-code", "model": "lab/big", **row} for index, row in enumerate(rows)
    ]
    return json.dumps({"id": "remote", "name": name, "trials": trials})
