"""A fake `oddish` executable, configured by script.json in its directory. tests/integration runs the real CLI."""

import json
import os
import shutil
import sys
import time
from pathlib import Path

SCRIPT_DIRECTORY, ARGV = Path(__file__).parent, sys.argv[1:]
SUBMIT_RESULT = {
    "experiment_url": "http://dash/e",
    "public_experiment_url": "http://dash/share",
    "tasks": [{"id": "remote"}],
}

script = json.loads((SCRIPT_DIRECTORY / "script.json").read_text())
with (SCRIPT_DIRECTORY / "calls.jsonl").open("a") as log_file:
    print(json.dumps({"argv": ARGV, "env": dict(os.environ)}), file=log_file)
time.sleep(script.get("sleep", 0))
if "fail" in script:
    sys.exit(script["fail"])
if ARGV[0] == "run":
    shutil.copytree(ARGV[1], SCRIPT_DIRECTORY / "uploaded", dirs_exist_ok=True)
    print(
        script.get("print")
        or f"A notice {{first}}\n{json.dumps(SUBMIT_RESULT | script.get('submit_result', {}), indent=2)}"
    )
else:
    for name, text in script["pulled"].items():
        if name.startswith("tasks/") or "--files" in ARGV:
            (file := Path(ARGV[ARGV.index("-o") + 1], name)).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
