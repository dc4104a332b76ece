"""Lets tests that live inside a package run against the installed wheel.

The source copy of such a package keeps only its tests, and each `__init__.py` above them calls `forward`. So
`pkg.core` comes from the wheel, while `pkg.tests` comes from the source whether or not the wheel ships it.
"""

import importlib.machinery
import importlib.util
import os
import re
import sys

# The same rule as in guards/shadows.ts.
TEST_NAME = re.compile(r"(tests?|conftest|test_\w*|\w*_tests?)$")


class TestFinder:
    def __init__(self, package: str, folder: str) -> None:
        self.prefix = package + "."
        self.folder = folder

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        parts = name[len(self.prefix) :].split(".")
        if not name.startswith(self.prefix) or not TEST_NAME.match(parts[-1]):
            return None
        # The other finders are asked, so that pytest still rewrites assertions.
        for finder in sys.meta_path:
            if not isinstance(finder, TestFinder) and hasattr(finder, "find_spec"):
                spec = finder.find_spec(name, [os.path.join(self.folder, *parts[:-1])], target)
                if spec is not None:
                    return spec
        return None


def serve_tests(package: str, folder: str) -> None:
    sys.meta_path.insert(0, TestFinder(package, folder))


def forward(name: str, init_file: str) -> None:
    """Imports the installed package `name` in place of the stand-in that is being imported."""
    here = os.path.dirname(os.path.abspath(init_file))
    parent, _, last = name.rpartition(".")
    search = sys.modules[parent].__path__ if parent in sys.modules else sys.path
    elsewhere = [folder for folder in search if os.path.realpath(os.path.join(folder, last)) != os.path.realpath(here)]
    spec = importlib.machinery.PathFinder.find_spec(name, elsewhere)
    if spec is not None:
        serve_tests(name, here)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
