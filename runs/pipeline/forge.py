"""Select, cut, emit and verify: the stages that make one task.

A run never needs the model. `goals_note` records how the goals were selected, unless they were named, and
`description_note` records the source of the descriptions. Each includes the `ModelError`, if any.
"""

from django.db import transaction

from lean.analysis.graph import Node
from lean.context import ExecutionContext
from lean.cut.plan import Planner
from lean.cut.rewrite import Rewriter
from lean.errors import InputError
from lean.host import remove_tree
from runs.builds.store import load_planner
from runs.llm.client import ModelError, require_key
from runs.llm.prompts import Statement, choose_theorems, describe_theorems
from runs.models import Run, Slot, Task
from runs.pipeline.job import RunHandler
from runs.pipeline.prepare import PREPARATION_STAGES
from runs.pipeline.splits import assign_splits
from runs.pipeline.verification import verify_task_directory
from runs.task_files.files import build_task_files, write_files

GOAL_COUNT = 3
MODEL_CANDIDATE_COUNT = 10


def select_goals(run: Run, context: ExecutionContext) -> None:
    assert run.build
    planner = load_planner(run.build, context)
    if goal_names := run.forge_options.theorems:
        goals = [planner.find_theorem(name) for name in goal_names]
    else:
        goals, note = _choose_goals(planner, context)
        context.log(note)
        run.update_fields(goals_note=note)
    planner.plan_cut(goals)  # rejects an ineligible goal here, so that the error belongs to this stage
    context.log(f"Goals: {', '.join(goal.name for goal in goals)}")
    run.update_fields(goals=[(goal.module, goal.full_name) for goal in goals])


def _choose_goals(planner: Planner, context: ExecutionContext) -> tuple[list[Node], str]:
    default_modules = planner.outlines.compiled.default_modules
    candidates = [node for node in planner.graph.theorems if node.module in default_modules]
    if not (ranked := planner.rank_goals(candidates, GOAL_COUNT)):
        raise InputError("This package has no theorem that can make a task.")
    try:
        require_key()  # fails before `rank_goals` loads more outlines
        nodes_by_name = {node.name: node for node in planner.rank_goals(candidates, MODEL_CANDIDATE_COUNT)}
        get_statement_text = Rewriter(planner.outlines).get_statement_text
        statements = [
            Statement(
                name, get_statement_text(node.module, planner.outlines[node.module].spans[node.full_name]), node.doc
            )
            for name, node in nodes_by_name.items()
        ]
        model, selected_names = choose_theorems(statements, GOAL_COUNT, context)
    except ModelError as error:
        return ranked, f"Ranking chose the goals. {error}"
    return [nodes_by_name[name] for name in selected_names], f"{model} chose the goals."


def cut_task(run: Run, context: ExecutionContext) -> None:
    assert run.build
    planner = load_planner(run.build, context)
    plan = planner.plan_cut([planner.graph.get_node(*goal) for goal in run.goals])
    task, slots = Task.from_cut(run.build, plan, Rewriter(planner.outlines).build_cut(plan))
    with transaction.atomic():  # `ignore_conflicts` preserves curators' edits to an existing task
        Task.objects.bulk_create([task], ignore_conflicts=True)
        Slot.objects.bulk_create(slots, ignore_conflicts=True)
        run.update_fields(forged_task_id=task.pk)
    context.log(f"Helpers cut with them: {', '.join(node.name for node in plan.helpers) or 'none'}")
    context.log(note := _describe_task(Task.objects.get(pk=task.pk), context))
    run.update_fields(description_note=note)


def _describe_task(task: Task, context: ExecutionContext) -> str:
    """Generate only the empty descriptions of `task`, and only if its `review` is `DRAFT`. Return a status note."""
    undescribed_draft = Task.objects.filter(pk=task.pk, description="", review=Task.Review.DRAFT)
    if not undescribed_draft.exists():
        return "The task keeps the descriptions that it already had."
    slots = list(task.slots.all())
    statements = [Statement(slot.name, slot.statement, slot.description) for slot in slots]
    try:
        model, paragraph, lines = describe_theorems(statements, [slot.name for slot in slots if slot.goal], context)
    except ModelError as error:
        return f"Doc comments serve as the descriptions. {error}"
    with transaction.atomic():  # the filter runs again, since a curator may have edited `task` during the request
        if not undescribed_draft.update(description=paragraph, description_model=model):
            return "The task keeps the descriptions that it already had."
        for name, line in lines.items():
            task.slots.filter(name=name, description="").update(description=line, description_model=model)
    return f"{model} wrote the opening paragraph, and described the theorems that have no doc comment."


def emit_task(run: Run, context: ExecutionContext) -> None:
    assert run.forged_task_id
    task = Task.objects.get(pk=run.forged_task_id)
    remove_tree(run.temp_directory)
    write_files(build_task_files(task), run.temp_directory / "task")
    context.log(f"Wrote task {task.pk}")


def verify_forged_task(run: Run, context: ExecutionContext) -> None:
    assert run.forged_task_id
    task = Task.objects.get(pk=run.forged_task_id)
    if not (run.temp_directory / "task").is_dir():  # on a retry: it is deleted when `run` stops
        write_files(build_task_files(task), run.temp_directory / "task")
    verify_task_directory(task, run.temp_directory / "task", context)
    run.tasks.add(task)
    assign_splits(task.build.repository)


class ForgeHandler(RunHandler):
    stages = {
        **PREPARATION_STAGES,
        "select": select_goals,
        "cut": cut_task,
        "emit": emit_task,
        "verify": verify_forged_task,
    }
