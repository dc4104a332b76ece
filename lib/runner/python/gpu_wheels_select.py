"""A pytest plugin that runs only the tests that selection.json asks for: some by name, or those of one shard."""

import collections
import hashlib
import json
import os

import gpu_wheels_witness as witness
import pytest
from gpu_wheels_pytest import name_of

NO_TESTS_COLLECTED = 5
# However quick a test is, pytest spends about this long on it.
LEAST_SECONDS = 0.001

with open(os.path.join(witness.HERE, "selection.json"), encoding="utf-8") as file:
    SELECTION = json.load(file)
SHARD = SELECTION.get("shard")
measured = collections.Counter()


def digest(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "backslashreplace")).hexdigest()[:16]


def key_of(node_id: str) -> str:
    """An id may hold a secret, or a path in the job's folder, which each shard has in another place."""
    return digest(node_id.replace(os.path.realpath(SELECTION["root"]), "").replace(SELECTION["root"], ""))


def divide(keys: list) -> list:
    """The keys of each shard. The longest test goes first, and each goes to the shard that has least so far."""
    known = [SHARD["durations"][key] for key in keys if key in SHARD["durations"]]
    usual = sum(known) / len(known) if known else 1
    seconds = {key: max(SHARD["durations"].get(key, usual), LEAST_SECONDS) for key in keys}
    shards = [[0, number, []] for number in range(SHARD["count"])]
    for key in sorted(keys, key=lambda key: -seconds[key]):
        least = min(shards)
        least[0] += seconds[key]
        least[2].append(key)
    return [own for _, _, own in shards]


def of_shard(items: list) -> list:
    shards = divide(sorted({key_of(item.nodeid) for item in items}))
    own = set(shards[SHARD["number"] - 1])
    call = {"hash": digest(json.dumps(shards)), "collected": sum(map(len, shards)), "kept": len(own)}
    witness.note("shard", json.dumps(call, sort_keys=True))
    return [item for item in items if key_of(item.nodeid) in own]


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_collection_modifyitems(config: object, items: list) -> object:
    # This comes after every other plugin's choice, such as that of -k.
    yield
    if SHARD:
        config.gpu_wheels_found_none = not items
        kept = of_shard(items)
    else:
        # If none of the named tests was collected, all tests run, because pytest fails when it has no test to run.
        names = set(SELECTION["tests"])
        kept = [item for item in items if name_of(item.nodeid) in names] or list(items)
    config.hook.pytest_deselected(items=list(set(items) - set(kept)))
    items[:] = kept

    # A pytest that a test starts must run all of its own tests. xdist's workers have been started by now.
    plugins = os.environ.get("PYTEST_PLUGINS", "")
    os.environ["PYTEST_PLUGINS"] = ",".join(name for name in plugins.split(",") if name != __name__)


def pytest_runtest_logreport(report: object) -> None:
    measured[key_of(report.nodeid)] += getattr(report, "duration", 0)


def pytest_sessionfinish(session: object, exitstatus: int) -> None:
    if not SHARD or hasattr(session.config, "workerinput"):
        return
    witness.note("durations", json.dumps({key: round(seconds, 3) for key, seconds in measured.items()}))
    if exitstatus == NO_TESTS_COLLECTED and not getattr(session.config, "gpu_wheels_found_none", False):
        # The other shards have them all.
        session.exitstatus = 0
