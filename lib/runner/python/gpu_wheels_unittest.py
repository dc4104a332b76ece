"""Notes how each run of unittest's own runner went, since that runner writes no JUnit file.

It listens to the run's result object, so no frame of ours is on the stack while a test runs.
"""

import collections
import os
import sys
import traceback

import gpu_wheels_witness as witness


def owner(test: object) -> str:
    """The name of a test, or of the test that a subtest belongs to."""
    return (test.test_case if type(test).__name__ == "_SubTest" else test).id()


def is_inside_a_test() -> bool:
    frames = traceback.walk_stack(sys._getframe())
    return witness.variable(witness.DEPTH, "0") != "0" or any(
        frame.f_globals.get("__name__") == "unittest.case" for frame, _ in frames
    )


class Run:
    def __init__(self) -> None:
        self.pid = os.getpid()
        self.passed = set()
        os.environ[witness.DEPTH] = "1"
        witness.note("session", " ".join([os.path.basename(sys.argv[0])] + sys.argv[1:]))
        witness.note("session-started")
        witness.note_devices()

    def end(self, result: object) -> None:
        # A test may fork, and its child may come back through here.
        if os.getpid() != self.pid:
            return
        os.environ.pop(witness.DEPTH, None)
        failures = {owner(test): text.strip().rpartition("\n")[2] for test, text in result.failures + result.errors}
        failures.update((owner(test), "It passed, and was expected to fail.") for test in result.unexpectedSuccesses)
        skips = {owner(test): str(reason) for test, reason in result.skipped}
        expected_to_fail = {owner(test): "expected to fail" for test, _ in result.expectedFailures}
        skips.update(expected_to_fail)
        passed = self.passed - set(failures) - set(expected_to_fail)
        reasons = collections.Counter(why for name, why in skips.items() if name not in passed and name not in failures)
        # The runner ends its run in a `finally`, so an exception that is on its way out can be seen here.
        error = sys.exc_info()[0]
        stopped = error is not None and not issubclass(error, Exception)
        witness.note_summary(
            passed=len(passed),
            failures=list(failures.items()),
            skips=reasons,
            trouble="was interrupted ({})".format(error.__name__) if stopped else None,
        )


def listen(result_class: type) -> None:
    """`result_class` is `unittest.TestResult`, whose methods the runner's own result calls."""
    runs = {}

    def after(method_name: str, action: object) -> None:
        method = getattr(result_class, method_name)

        def listened(result: object, *args: object, **options: object) -> object:
            witness.quietly(action, result, *args)
            return method(result, *args, **options)

        setattr(result_class, method_name, listened)

    def start(result: object) -> None:
        # A runner with a result class of its own, such as xmlrunner, reports through its JUnit file.
        if type(result).__module__ == "unittest.runner" and not is_inside_a_test():
            runs[id(result)] = Run()

    def succeed(result: object, test: object, subtest: object = None, error: object = None) -> None:
        if id(result) in runs and error is None:
            runs[id(result)].passed.add(test.id())

    def stop(result: object) -> None:
        if id(result) in runs:
            runs.pop(id(result)).end(result)

    after("startTestRun", start)
    after("addSuccess", succeed)
    after("addSubTest", succeed)
    after("stopTestRun", stop)
