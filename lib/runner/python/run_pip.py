"""Does what `pip ARGUMENTS` does, in a quicker way wherever that gives the same. Otherwise it runs pip.

`installer.json`, beside this file, names uv and its cache.
"""

import contextlib
import json
import os
import runpy
import sys

from gpu_wheels_install import Installation, Installer
from gpu_wheels_likeness import require_plain_python
from gpu_wheels_settings import Unlike

HERE = os.path.dirname(os.path.abspath(__file__))


def lead_builds_here() -> None:
    """pip installs what a build requires by running a file of its own. This puts ours in its place."""
    import pip._internal.build_env  # noqa: F401

    for name, module in list(sys.modules.items()):
        if name.startswith("pip._internal.build_env") and hasattr(module, "get_runnable_pip"):
            module.get_runnable_pip = lambda: os.path.abspath(__file__)


def do_quickly(command: str, arguments: list, installer: Installer, build_env: str) -> bool:
    """Gives whether it is done. There is a `build_env` if the project to be built has nothing to compile."""
    try:
        if command == "install":
            Installation(installer, arguments).run()
            return True
        if command == "wheel" and build_env and sys.prefix == installer.venv:
            require_plain_python([])
            from gpu_wheels_build import build

            build(installer, build_env, arguments[arguments.index("--wheel-dir") + 1])
            return True
    except Exception as error:
        why = error if isinstance(error, Unlike) else "the quicker way met an error: {!r}".format(error)
        print("pip does this, because {}.".format(why), flush=True)
    return False


def main(command: str = "", *arguments: str) -> None:
    with open(os.path.join(HERE, "installer.json"), encoding="utf-8") as file:
        settings = json.load(file)
    if settings and do_quickly(command, list(arguments), Installer(**settings["installer"]), settings["build_env"]):
        return
    sys.path[:] = [folder for folder in sys.path if os.path.realpath(folder) != os.path.realpath(HERE)]
    if settings and command == "wheel":
        with contextlib.suppress(ImportError):
            lead_builds_here()
    runpy.run_module("pip", None, "__main__", True)


main(*sys.argv[1:])
