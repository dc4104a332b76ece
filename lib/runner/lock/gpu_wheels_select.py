"""A pytest plugin that runs only the tests which a probe names."""

import json
import os

import pytest
from gpu_wheels_pytest import name_of

with open(os.path.join(os.path.dirname(__file__), "selected-tests.json"), encoding="utf-8") as file:
    SELECTED = frozenset(json.load(file))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: object, items: list) -> None:
    kept = [item for item in items if name_of(item.nodeid) in SELECTED]
    # A call that has none of them runs as usual. With no test at all, pytest would fail.
    if kept:
        config.hook.pytest_deselected(items=[item for item in items if name_of(item.nodeid) not in SELECTED])
        items[:] = kept
