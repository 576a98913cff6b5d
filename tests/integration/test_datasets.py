import json
import os

from tests.integration.conftest import get_tool_path, run_command

LOAD_SCRIPT = """
import json, sys
from datasets import load_dataset
loaded = {**load_dataset(sys.argv[1]), **load_dataset(sys.argv[1], "solutions")}
print(json.dumps({split: rows.to_list() for split, rows in loaded.items()}))
"""
SPECIAL_CHARACTERS = 'one: "two"\n---\n# three\u2028\x85'


def test_datasets_loads_the_splits_and_the_solutions_as_they_were_written(cli, tasks, tmp_path):
    cli.evaluate_query("Task.objects.update(split='train')")
    cli.evaluate_query(
        f"Task.objects.filter(pk={tasks['third']!r}).update(split='test', description={SPECIAL_CHARACTERS!r})"
    )
    cli.evaluate_query(f"Task.objects.get(pk={tasks['third']!r}).tags.create(name='only in the second file').pk")
    cli.evaluate_query(f"Collection.objects.create(name={SPECIAL_CHARACTERS!r}).tasks.add(*{list(tasks.values())})")
    cli.run_json(
        "export",
        "--collection",
        SPECIAL_CHARACTERS,
        "--format",
        "dataset",
        "--out",
        output_directory := tmp_path / "out",
    )
    env = os.environ | {"HF_HOME": str(tmp_path / "cache"), "HF_HUB_OFFLINE": "1", "HF_ENDPOINT": "http://127.0.0.1:9"}
    loaded = json.loads(run_command(get_tool_path("datasets", "python"), "-c", LOAD_SCRIPT, output_directory, env=env))
    files = {"train": "data/train.jsonl", "test": "data/test.jsonl", "all_tasks": "solutions/solutions.jsonl"}
    assert loaded == {
        split: list(map(json.loads, (output_directory / name).read_bytes().splitlines()))
        for split, name in files.items()
    }
    assert {split: len(rows) for split, rows in loaded.items()} == {"train": 2, "test": 1, "all_tasks": 3}
