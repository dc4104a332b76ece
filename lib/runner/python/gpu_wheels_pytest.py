"""Makes every pytest call of a job write its own JUnit file, and note how it went and how each of its tests ended."""

import collections
import faulthandler
import fnmatch
import json
import os
import re
import shutil
import signal
import uuid

import gpu_wheels_forward
import gpu_wheels_witness as witness
import pytest

INTERNAL_ERROR, USAGE_ERROR = 3, 4

for package, package_folder in witness.SETTINGS["forwarded"]:
    gpu_wheels_forward.serve_tests(package, package_folder)


def name_of(node_id: str) -> str:
    """The name that a test has in pytest's JUnit file."""
    address, bracket, parameters = node_id.partition("[")
    path, *names = address.split("::")
    module = path[: -len(".py")] if path.endswith(".py") else path
    return ".".join(filter(None, [module.replace("/", ".")] + names)) + bracket + parameters


def explanation(report: object) -> str:
    if hasattr(report, "wasxfail"):
        return "expected to fail" + (": {}".format(report.wasxfail) if report.wasxfail else "")
    if report.skipped and isinstance(report.longrepr, (tuple, list)):
        reason = report.longrepr[2]
        return reason[len("Skipped: ") :] if reason.startswith("Skipped: ") else reason
    crash = getattr(report.longrepr, "reprcrash", None)
    return crash.message if crash is not None else str(report.longrepr).strip().rpartition("\n")[2]


def left_out(config: object) -> list:
    """The files that this call would have taken tests from, had the runner not removed them with their package."""

    def within(path: str, folders: list) -> bool:
        return any((path + "/").startswith(os.path.realpath(str(folder)) + "/") for folder in folders)

    option = vars(config.option)
    places = option["file_or_dir"] or config.getini("testpaths") or ["."]
    patterns = config.getini("python_files")
    with open(os.path.join(witness.HERE, "removed-tests.json"), encoding="utf-8") as file:
        removed = json.load(file)
    return [
        path
        for path, has_doctests, has_tests in removed
        if within(os.path.realpath(path), places)
        and not within(os.path.realpath(path), option.get("ignore") or [])
        and (
            (has_doctests and option.get("doctestmodules"))
            or (has_tests and any(fnmatch.fnmatch(path, "*/" + pattern) for pattern in patterns))
        )
    ]


def save_benchmarks(config: object, name: str) -> None:
    """Writes what pytest-benchmark measured, in its own format. Its --benchmark-json would hold every round."""
    measured = getattr(getattr(config, "_benchmarksession", None), "benchmarks", [])
    rows = [{"name": one.fullname, "stats": {"median": one.stats.median}} for one in measured if one]
    if rows:
        folder = os.path.join(os.path.dirname(witness.SETTINGS["junit"]), "benchmarks")
        with open(os.path.join(folder, name + ".json"), "w", encoding="utf-8") as file:
            json.dump({"benchmarks": rows}, file)


def note_group(option: dict) -> None:
    """Notes which part of the suite pytest-split, pytest-shard or pytest-test-groups has chosen."""
    for count, number, first in (
        ("splits", "group", 1),
        ("num_shards", "shard_id", 0),
        ("test-group-count", "test-group", 1),
    ):
        if isinstance(option.get(count), int) and option[count] > 1 and isinstance(option.get(number), int):
            witness.note("group", str(option[number] - first + 1), str(option[count]))


class Test:
    """One run of one test, which pytest reports in parts: set-up, subtests, body and teardown."""

    def __init__(self, node_id: str) -> None:
        self.node_id = node_id
        self.outcome = None
        self.why = ""
        self.subtest_passed = False
        self.subtest_skipped = None

    def add(self, report: object) -> None:
        if self.outcome == "failed":
            return
        if report.failed:
            self.outcome, self.why = "failed", explanation(report)
        elif type(report).__name__.lower() == "subtestreport":
            # The older pytest-subtests does not report every subtest that passes.
            self.subtest_passed |= report.passed or not type(report).__module__.startswith("_pytest")
            self.subtest_skipped = explanation(report) if report.skipped else self.subtest_skipped
        elif report.skipped and self.outcome is None:
            self.outcome, self.why = "skipped", explanation(report)
        elif report.passed and report.when == "call":
            only_skipped = self.subtest_skipped is not None and not self.subtest_passed
            self.outcome, self.why = ("skipped", self.subtest_skipped) if only_skipped else ("passed", "")


class Whereabouts:
    """A file that names the tests under way, and that gets Python's stack if the process crashes or is ended."""

    def __init__(self) -> None:
        self.path = os.path.join(witness.HERE, "whereabouts", uuid.uuid4().hex)
        self.file = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
        self.tests = []
        faulthandler.enable(self.file)
        # The signal still ends the process. A timer would need a thread, and Python then warns of every fork.
        faulthandler.register(signal.SIGTERM, self.file, chain=True)

    def write(self) -> None:
        os.ftruncate(self.file, 0)
        os.write(self.file, (json.dumps(self.tests) + "\n").encode())

    def close(self) -> None:
        faulthandler.unregister(signal.SIGTERM)
        # Whatever crashes from now on, as at the interpreter's exit, shows in the log.
        faulthandler.enable(2)
        os.close(self.file)
        os.unlink(self.path)


class Session:
    """One call of pytest, other than one that a test starts. Under xdist, the workers' reports all come here."""

    def __init__(self, args: list) -> None:
        self.pid = os.getpid()
        self.running = {}
        self.counts = collections.Counter()
        self.skips = collections.Counter()
        self.failures = []
        self.expected = None
        self.left_out = []
        self.torn_down = 0
        self.interruption = None
        self.reached_main = False
        self.own_file = os.path.join(witness.SETTINGS["junit"], "pytest-{}.xml".format(uuid.uuid4().hex))
        self.asked_file = None
        self.whereabouts = None
        witness.note("session", " ".join(["pytest"] + [str(arg) for arg in args]))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: object) -> object:
        self.reached_main = True
        if hasattr(config.option, "xmlpath"):
            asked = config.option.xmlpath
            self.asked_file = asked and os.path.abspath(os.path.expanduser(os.path.expandvars(str(asked))))
            config.option.xmlpath = asked or self.own_file
        outcome = yield
        error = outcome.excinfo and outcome.excinfo[1]
        self.end(INTERNAL_ERROR if error else outcome.get_result(), error)

    def pytest_sessionstart(self) -> None:
        witness.note("session-started")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(self, session: object) -> object:
        witness.note_devices()
        if not session.config.option.collectonly:
            self.left_out = left_out(session.config)
        note_group(vars(session.config.option))
        self.whereabouts = Whereabouts()
        yield
        if os.getpid() == self.pid:
            self.whereabouts.close()
        self.whereabouts = None
        if not session.config.option.collectonly:
            self.expected = session.testscollected

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if self.whereabouts:
            self.whereabouts.tests.append(nodeid)
            self.whereabouts.write()

    def pytest_collectreport(self, report: object) -> None:
        if not report.passed:
            self.pytest_runtest_logreport(report)

    def pytest_runtest_logreport(self, report: object) -> None:
        key = (report.nodeid, getattr(report, "worker_id", None))
        when = getattr(report, "when", "collect")
        if report.outcome not in ("passed", "failed", "skipped"):
            # A plugin is about to run the test again, and only its last run counts.
            self.running.pop(key, None)
            return
        if when == "setup" and key in self.running:
            self.count(self.running.pop(key))
        self.running.setdefault(key, Test(report.nodeid)).add(report)
        self.torn_down += when == "teardown"
        if when in ("teardown", "???") and self.whereabouts and report.nodeid in self.whereabouts.tests:
            # xdist gives a test whose worker crashed the phase "???".
            self.whereabouts.tests = [test for test in self.whereabouts.tests if test != report.nodeid]
            self.whereabouts.write()

    @pytest.hookimpl(optionalhook=True)
    def pytest_warning_recorded(self, warning_message: object, nodeid: str) -> None:
        """An `async def` test in a plain `unittest.TestCase` is reported as passed, although its body never starts."""
        found = re.match(r"coroutine '(?:.*\.)?(\w+)' was never awaited", str(warning_message.message))
        if found and nodeid.endswith("::" + found.group(1)):
            for test in self.running.values():
                if test.node_id == nodeid and test.outcome == "passed":
                    test.outcome, test.why = "skipped", "it is a coroutine that was never awaited"

    def pytest_keyboard_interrupt(self, excinfo: object) -> None:
        self.interruption = str(excinfo.value) or excinfo.typename

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: object) -> object:
        yield
        save_benchmarks(session.config, uuid.uuid4().hex)
        # The file is copied even if it is in $JUNIT_DIR, since the next call may overwrite it. The runner counts the
        # tests from this plugin's summary, and not from either file.
        if self.asked_file and os.path.isfile(self.asked_file):
            shutil.copyfile(self.asked_file, self.own_file)

    def count(self, test: Test) -> None:
        self.counts[test.outcome] += 1
        if test.outcome == "skipped":
            self.skips[test.why] += 1
        elif test.outcome == "failed":
            self.failures.append((name_of(test.node_id), test.why))

    def trouble(self, status: int, error: object) -> object:
        """Why the session did not run all of its tests, if it did not."""
        ended = max(self.torn_down, sum(self.counts.values()) - self.counts[None])
        if self.interruption is not None:
            return "was interrupted ({})".format(self.interruption)
        if error or status in (INTERNAL_ERROR, USAGE_ERROR):
            return "ended with an internal error or a usage error"
        if ended < (self.expected or 0):
            return "stopped after {} of its {} tests".format(ended, self.expected)
        return None

    def end(self, status: int, error: object) -> None:
        # A test may fork, and its child may come back through here.
        if os.getpid() != self.pid:
            return
        for test in self.running.values():
            self.count(test)
        witness.note_summary(
            passed=self.counts["passed"],
            failures=self.failures,
            skips=self.skips,
            trouble=self.trouble(status, error),
            meant_to_run=self.expected is not None,
            left_out=self.left_out,
        )

    def clean_up(self) -> None:
        if not self.reached_main:
            witness.note("session-ended", "null")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: object, args: list) -> None:
    if os.environ.get(witness.DEPTH, "0") == "0":
        session = Session(args)
        early_config.pluginmanager.register(session)
        early_config.add_cleanup(session.clean_up)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: object) -> None:
    before = {witness.DEPTH: os.environ.get(witness.DEPTH, "0"), "PYTEST_PLUGINS": os.environ.get("PYTEST_PLUGINS", "")}
    config.add_cleanup(lambda: os.environ.update(before))
    os.environ[witness.DEPTH] = str(int(before[witness.DEPTH]) + 1)
    # A pytest that a test starts may be unable to import this plugin. xdist's workers need it only to forward tests.
    if not witness.SETTINGS["forwarded"]:
        os.environ["PYTEST_PLUGINS"] = ",".join(
            name for name in before["PYTEST_PLUGINS"].split(",") if name != __name__
        )
