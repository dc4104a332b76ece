"""Makes every pytest call of a job write its own JUnit file, and notes modules that did not come from their wheel."""

import json
import os
import shutil
import sys
import uuid

import gpu_wheels_forward
import pytest

HERE = os.path.dirname(os.path.abspath(__file__))
# Counts the pytest sessions around this one. A session that a test starts is that test's business.
DEPTH = "GPU_WHEELS_PYTEST_DEPTH"
UNFINISHED = """<testsuite><testcase name="pytest">
<error message="pytest ended before it wrote its results; it may have crashed"/></testcase></testsuite>"""

with open(os.path.join(HERE, "settings.json"), encoding="utf-8") as settings_file:
    SETTINGS = json.load(settings_file)
for package, package_folder in SETTINGS["forwarded"]:
    gpu_wheels_forward.serve_tests(package, package_folder)


class Reporter:
    def __init__(self, config: object) -> None:
        self.own = os.path.join(SETTINGS["junit"], "pytest-{}.xml".format(uuid.uuid4().hex))
        asked = config.option.xmlpath
        self.asked = asked and os.path.abspath(os.path.expanduser(os.path.expandvars(str(asked))))
        self.finished = False
        config.option.xmlpath = asked or self.own

    def pytest_sessionstart(self) -> None:
        with open(self.own, "w") as file:
            file.write(UNFINISHED)

    def pytest_sessionfinish(self) -> None:
        self.finished = True

    def pytest_unconfigure(self) -> None:
        # A copy, even of a file in $JUNIT_DIR, since the next call may write over it. The runner counts it once.
        if self.asked and self.finished:
            shutil.copyfile(self.asked, self.own)


class Witness:
    def pytest_sessionfinish(self) -> None:
        for name, module in list(sys.modules.items()):
            file = foreign_file(name, module)
            if file:
                with open(os.path.join(HERE, "foreign.txt"), "a", encoding="utf-8") as notes:
                    notes.write("{} from {}\n".format(name, file))
                return


def foreign_file(name: str, module: object) -> str:
    """The file of a wheel's module, if it does not lie in an installation of that wheel."""
    dist_info = next((info for root, info in SETTINGS["roots"] if (name + ".").startswith(root + ".")), None)
    if dist_info is None or any(map(gpu_wheels_forward.TEST_NAME.match, name.split("."))):
        return ""
    # Not `getattr`, which would wake a lazy module.
    file = str(object.__getattribute__(module, "__dict__").get("__file__")) if isinstance(module, type(sys)) else ""
    for ending in (".py", "/__init__.py"):
        path = name.replace(".", "/") + ending
        if file.endswith("/" + path) and not os.path.isdir(os.path.join(file[: -len(path)], dist_info)):
            return file
    return ""


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: object) -> None:
    depth = int(os.environ.get(DEPTH, "0"))
    os.environ[DEPTH] = str(depth + 1)
    config.add_cleanup(lambda: os.environ.update({DEPTH: str(depth)}))
    is_worker = hasattr(config, "workerinput") or hasattr(config, "slaveinput")
    if depth == 0 and not is_worker and hasattr(config.option, "xmlpath"):
        config.pluginmanager.register(Reporter(config))
    if depth <= is_worker:
        config.pluginmanager.register(Witness())
