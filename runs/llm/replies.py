"""Extracts the requested data from a reply. A model may wrap it in prose or code fences, or ignore the request."""

import json
import re
from collections.abc import Collection

from runs.llm.stream import ModelError, redact_text

MAX_LINE_LENGTH = 240
MAX_PARAGRAPH_LENGTH = 1200


def extract_json_object(reply: str, required_key: str) -> dict[str, object]:
    """Return the first JSON object in `reply` that has `required_key`."""
    for match in list(re.finditer(r'\{\s*"', reply))[:200]:
        try:
            payload: dict[str, object] = json.JSONDecoder(strict=False).raw_decode(reply, match.start())[0]
        except ValueError, RecursionError:
            continue
        if required_key in payload:
            return payload
    raise ModelError(f"The model's reply was not the JSON that was requested: no object has the key {required_key!r}.")


def format_single_line(text: object, max_length: int = MAX_LINE_LENGTH) -> str:
    """Return `text` as one line of plain text, truncated at a word boundary, or "" if it is not a string."""
    if not isinstance(text, str):
        return ""
    # In `instruction.md` these characters would start a heading, a block quote or a code block.
    line = re.sub(r"^[#>\s]+|`{3,}|~{3,}", "", " ".join(redact_text(text, "").split())).strip()
    return line if len(line) <= max_length else line[: max_length - 1].rsplit(" ", 1)[0] + "…"


def extract_sentence(text: object, max_length: int = MAX_LINE_LENGTH) -> str:
    """Like `one_line`, but return "" for fewer than three words: small models often reply with only a name."""
    line = format_single_line(text, max_length)
    return line if line.count(" ") >= 2 else ""


def parse_descriptions(entries: object, names: Collection[str]) -> dict[str, str]:
    """Map each entry's `name` to its `description`, in order, skipping malformed, unknown and duplicate entries."""
    descriptions: dict[str, str] = {}
    for entry in entries if isinstance(entries, list) else ():
        name = format_single_line(entry.get("name"), 2000) if isinstance(entry, dict) else ""
        if name in names and (line := extract_sentence(entry.get("description"))) and line not in descriptions.values():
            descriptions.setdefault(name, line)
    return descriptions


def extract_lean_code(reply: str) -> str:
    """Return the last Lean block that has a theorem, or all of `reply`, without imports: the caller adds its own."""
    blocks = re.findall(r"(?ms)^ *```(?:lean4?)? *\n(.*?)^ *```", reply)
    code = next((block for block in reversed(blocks) if "theorem" in block), reply)
    return re.sub(r"\A(\s*import .*\n)+", "", code).strip() + "\n"
