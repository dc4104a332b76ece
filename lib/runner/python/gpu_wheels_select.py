"""A pytest plugin that runs only the tests listed in selected-tests.json, which `select-tests.ts` writes."""

import json
import os

import pytest
from gpu_wheels_pytest import name_of

with open(os.path.join(os.path.dirname(__file__), "selected-tests.json"), encoding="utf-8") as file:
    SELECTED = frozenset(json.load(file))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: object, items: list) -> None:
    kept = [item for item in items if name_of(item.nodeid) in SELECTED]
    # If none of the selected tests was collected, all tests run, because pytest fails when it has no test to run.
    if kept:
        config.hook.pytest_deselected(items=[item for item in items if name_of(item.nodeid) not in SELECTED])
        items[:] = kept
