"""Stub model replies and solver answers for the tasks of any repository."""

from tests.runs.llm.endpoint import API_KEY, MODEL, create_reply


def build_model_settings(endpoint):
    return {"THEOREMSMITH_BASE_URL": endpoint.url, "THEOREMSMITH_API_KEY": API_KEY, "THEOREMSMITH_CREATE_MODEL": MODEL}


def build_extension_reply(task):
    """Return a model reply that passes verification for any `task`."""
    goal = task.slots.get(goal=True).name
    first = f"theorem first_link : True ∧ type_of% @{goal} := ⟨trivial, @{goal}⟩"
    second = "theorem second_link : True ∧ type_of% @first_link := ⟨trivial, @first_link⟩"
    return create_reply(f"```lean\n{first}\n{second}\n```")


def find_public_task(tasks):
    """Return the first of `tasks` whose goal is not private."""
    return next(task for task in tasks if all(slot.name == slot.full_name for slot in task.slots.filter(goal=True)))


def generate_attempts(tasks, count):
    """Yield `count` tuples (task, answers, expected reward), cycling `tasks`. Odd rounds have an invalid goal proof."""
    solutions = [(task, task.get_solution()) for task in tasks]
    for index in range(count):
        round_index, task_index = divmod(index, len(tasks))
        task, solution = solutions[task_index]
        overrides = {next(iter(solution)): "by exact no_such_lemma"} if round_index % 2 else {}
        yield task, solution | overrides, 1 - round_index % 2
