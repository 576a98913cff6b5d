"""Times mining against a clean `lake build` of the same package. Requires an empty THEOREMSMITH_DATA."""

import argparse
import shutil
import tempfile
from collections import Counter
from pathlib import Path

from runs.builds.store import ensure_compiled
from runs.models import Run
from tests.benchmarks.core.shared import run_cli, time_process


def get_stage_seconds(result):
    return {stage.name: stage.seconds for stage in Run.objects.get(pk=result["run"]).stages.all()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--screen", action="store_true", help="time screening too")
    options = parser.parse_args()
    _, result = run_cli("mine", options.source, "--no-screen")
    seconds, run = get_stage_seconds(result), Run.objects.get(pk=result["run"])
    print(result, {name: round(value, 1) for name, value in seconds.items()}, sep="\n", flush=True)
    with tempfile.TemporaryDirectory() as temporary_directory:
        package = (
            Path(shutil.copytree(run.build.source_directory, Path(temporary_directory, "repo"))) / run.build.package
        )
        compiled = ensure_compiled(run.build)
        clean_build_seconds, _ = time_process(["lake", "build"], package, **compiled.workspace.toolchain.env)
        # Mining also covers the libraries that are not default targets.
        extra_targets = [f"+{module}" for module in compiled.modules.keys() - compiled.default_modules]
        extra_build_seconds, _ = time_process(
            ["lake", "build", *extra_targets], package, **compiled.workspace.toolchain.env
        )
    mining_seconds = sum(seconds.values()) - seconds["clone"] - seconds["build"]
    for label, build_seconds in (
        ("clean lake build", clean_build_seconds),
        ("with the other libraries", clean_build_seconds + extra_build_seconds),
    ):
        print(
            f"{label} {build_seconds:.0f} s; mining after the build {mining_seconds:.0f} s: "
            f"{mining_seconds / build_seconds:.2f}x",
            flush=True,
        )
    if options.screen:
        print(f"screening {get_stage_seconds(run_cli('mine', options.source)[1])['screen']:.0f} s")
        print(Counter(run.tasks.values_list("difficulty", flat=True)))
        print("leaked", run.tasks.exclude(leaked="").count(), "duplicate", run.tasks.exclude(duplicate_of=None).count())


if __name__ == "__main__":
    main()
