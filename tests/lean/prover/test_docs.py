import re
from pathlib import Path

from runs.sources.address import EXAMPLE, parse_source
from tests.conftest import build_copy

DOC_PATH = Path(__file__).parents[3] / "docs/prover.md"


def test_documented_examples_run(toolchain, cli, tmp_path):
    cli.run_command("forge", "example", "--theorem", "Sorting.sum_sort", "--out", tmp_path / "task")
    build_copy(toolchain, parse_source(EXAMPLE).directory, tmp_path / "project")
    namespace = {"PROJECT": tmp_path / "project", "TASK": tmp_path / "task"}
    blocks = re.findall(r"```python\n(.*?)```", DOC_PATH.read_text(), re.DOTALL)
    for block in blocks:
        exec(block, namespace)
    assert namespace["result"].success
