import tomllib

import pytest

from tests.support.cli import PACKAGES

CASES = tomllib.loads((PACKAGES / "cases.toml").read_text(encoding="utf-8"))


def parametrize_cases(kind, predicate=lambda case: True):
    return pytest.mark.parametrize("case", list(filter(predicate, CASES[kind])), ids=lambda case: case["name"])


def get_case_source(case):
    return PACKAGES / case.get("source", "awkward")
