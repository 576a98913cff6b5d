import json
from contextlib import nullcontext
from dataclasses import asdict
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser

from lean.context import ExecutionContext
from lean.errors import InputError
from lean.package.build import CompiledPackage
from lean.package.lake import BuildFailedError
from lean.process.console import open_console
from lean.prover.project import PROVER
from lean.prover.trace import trace_modules
from lean.toolchain.programs import ensure_program_compiled
from runs.builds.store import compile_partially, ensure_compiled
from runs.management.base import SourceCommand
from runs.models import Build
from runs.pipeline.prepare import obtain_build
from runs.sources.address import parse_source


class Command(SourceCommand):
    help = "Write every tactic step of a repository as JSON Lines: the goals before and after, and the constants used."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--module", default="*", metavar="GLOB", help="only these modules, and their submodules")
        parser.add_argument("--out", type=Path, metavar="FILE", help="write the steps here, not to standard output")

    def handle(self, **options: Any) -> None:
        source, step_count, errors_by_module = parse_source(options["source"]), 0, {}
        with open_console() as context:
            compiled, build_error = _compile_available_modules(
                obtain_build(source, **asdict(self.get_source_version(options)), context=context), context
            )
            globs = (options["module"], options["module"] + ".*")
            if not (modules := [name for name in compiled.modules if any(fnmatchcase(name, glob) for glob in globs)]):
                raise InputError(f"No module of {source.name} matches {options['module']!r}.")
            ensure_program_compiled(compiled.workspace.toolchain, PROVER, context)
            with options["out"].open("w", encoding="utf-8") if options["out"] else nullcontext(self.stdout) as output:
                for traced in trace_modules(compiled, modules, settings.BUILD_TIMEOUT, context):
                    output.writelines(json.dumps(step, ensure_ascii=not options["out"]) + "\n" for step in traced.steps)
                    output.flush()
                    step_count += len(traced.steps)
                    if traced.error:
                        errors_by_module[traced.module] = traced.error
                        context.log(f"{traced.module}: {traced.error}")
            summary = f"{step_count} steps from {len(modules)} modules" + (
                f", {len(errors_by_module)} with errors" if errors_by_module else ""
            )
            if not options["out"]:
                context.log(summary)
        if options["out"]:
            result = {
                "steps": step_count,
                "modules": len(modules),
                "failed": errors_by_module,
                "build_error": build_error,
            }
            self.print_result(options, result, summary)


def _compile_available_modules(build: Build, context: ExecutionContext) -> tuple[CompiledPackage, str | None]:
    """Compile `build`. If that fails, return the modules that compile, and Lake's error message."""
    try:
        return ensure_compiled(build, context), None
    except BuildFailedError as error:
        context.log("The build failed; skipping the failed modules and the modules that import them")
        return compile_partially(build, context), str(error)
