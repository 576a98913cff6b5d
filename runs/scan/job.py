"""Runs a `Scan` job: clones the source, ranks its theorems, and has the model select and describe them."""

from lean.context import ExecutionContext
from lean.errors import InputError
from runs.jobs.registry import JobHandler, Visibility
from runs.llm.client import ModelError, is_model_configured
from runs.llm.prompts import Statement, choose_theorems
from runs.llm.replies import format_single_line
from runs.models import Scan
from runs.models.job import State
from runs.models.scan import SuggestedTheorem
from runs.pipeline.prepare import obtain_build
from runs.scan.ranking import Candidate, rank_candidates
from runs.sources.address import parse_source

MAX_SUGGESTIONS = 10
MAX_CANDIDATES = 30


class ScanHandler(JobHandler[Scan]):
    model = Scan
    visibility = Visibility.EVERY_USER

    def run_step(self, job: Scan, context: ExecutionContext) -> bool:
        _scan_source(job, context)
        return True


def _scan_source(job: Scan, context: ExecutionContext) -> None:
    build = obtain_build(parse_source(job.source, directories=False), job.rev, job.package, job.toolchain, context)
    job.update_fields(build=build)
    # A cached scan with `model=""` is reused only while no model is configured.
    completed_scans = build.scans.filter(state=State.DONE)
    cached_scan = completed_scans.exclude(model="").last() or (
        None if is_model_configured() else completed_scans.last()
    )
    if cached_scan:
        context.log("Using the cached scan of this version")
        job.update_fields(theorems=cached_scan.theorems, model=cached_scan.model, note=cached_scan.note)
        return
    candidates = {
        candidate.goal: candidate
        for candidate in rank_candidates(build.source_directory, build.package, MAX_CANDIDATES, context)
    }
    if not candidates:
        raise InputError(f"Found no theorem in {build.repository} with an eligible proof.")
    statements = [
        Statement(goal, candidate.theorem.statement, candidate.theorem.doc) for goal, candidate in candidates.items()
    ]
    try:
        model, descriptions = choose_theorems(statements, MAX_SUGGESTIONS, context)
        note = f"Chosen and described by {model}."
        if len(descriptions) < min(MAX_SUGGESTIONS, len(candidates)):
            note = (
                f"{model} chose and described the first {len(descriptions)}; "
                "ranking and doc comments serve for the rest."
            )
    except ModelError as error:
        model, descriptions, note = "", {}, f"Using ranking and doc comments instead of a model. {error}"
    context.log(note)
    goals = list(dict.fromkeys([*descriptions, *candidates]))[:MAX_SUGGESTIONS]
    suggestions = [_create_suggestion(candidates[goal], descriptions.get(goal, ""), model) for goal in goals]
    job.update_fields(theorems=suggestions, model=model, note=note)


def _create_suggestion(candidate: Candidate, description: str, model: str) -> SuggestedTheorem:
    theorem = candidate.theorem
    proof_length = "one line" if theorem.lines == 1 else f"{theorem.lines} lines"
    return SuggestedTheorem(
        name=theorem.name,
        goal=candidate.goal,
        file=candidate.file,
        line=theorem.line,
        proof_lines=theorem.lines,
        statement=theorem.statement,
        description=description
        or format_single_line(theorem.doc)
        or f"A theorem of {candidate.module}, proved in {proof_length}.",
        description_model=model if description else "",
    )
