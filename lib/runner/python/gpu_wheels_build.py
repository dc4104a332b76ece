"""Builds a project that has nothing to compile as `pip wheel` would, without pip, which takes longer than such a build.

It raises an error wherever pip might do otherwise, and if the build fails, so that pip has the last word.
"""

import os
import re
import subprocess
import sys
import venv
import zipfile
from typing import Dict, List, Optional

from gpu_wheels_install import Installation, Installer
from gpu_wheels_likeness import admits_this_python
from gpu_wheels_settings import Unlike, configured
from pip._vendor.pyproject_hooks import BuildBackendHookCaller


def build_system() -> dict:
    try:
        import tomllib
    except ImportError:
        from pip._vendor import tomli as tomllib
    with open("pyproject.toml" if os.path.exists("pyproject.toml") else os.devnull, "rb") as file:
        table = tomllib.load(file).get("build-system", {})
    if "build-backend" not in table or not isinstance(table.get("requires"), list):
        raise Unlike("the project names no build backend")
    return table


def require_plain_settings() -> None:
    """Which constraints hold for a build depends on pip's version."""
    settings = configured("wheel")
    if settings != configured() or {"constraint", "build-constraint"}.intersection(settings):
        raise Unlike("it has settings for builds")


def require_this_python(wheel: str) -> None:
    with zipfile.ZipFile(wheel) as archive:
        (name,) = [name for name in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name)]
        headers = archive.read(name).decode().replace("\r\n", "\n").partition("\n\n")[0]
    if not all(map(admits_this_python, re.findall(r"(?im)^requires-python: *(.+)", headers))):
        raise Unlike("the project is not for this Python")


def build(installer: Installer, folder: str, output: str) -> None:
    """`folder` becomes a virtual environment with only what the build requires."""
    require_plain_settings()
    table = build_system()
    venv.create(folder, symlinks=True)
    variables = dict(os.environ, PATH=folder + "/bin" + os.pathsep + os.environ["PATH"], PYTHONPATH="")

    def install(requirements: List[str]) -> None:
        if not requirements:
            return
        installation = Installation(installer, ["--", *requirements], folder)
        installation.run()
        # pip would keep the first version too, and let the build see that one.
        if not all(map(os.path.exists, installation.before)):
            raise Unlike("the backend asks for another version than the project does")

    def call(argv: List[str], cwd: str, extra_environ: Optional[Dict[str, str]] = None) -> None:
        sys.stdout.flush()
        if subprocess.call(argv, cwd=cwd, env=dict(variables, **extra_environ or {})) != 0:
            raise Unlike("the build has failed")

    hooks = BuildBackendHookCaller(".", table["build-backend"], table.get("backend-path"), call, folder + "/bin/python")
    install(table["requires"])
    install(hooks.get_requires_for_build_wheel())
    os.mkdir(folder + "/wheel")
    name = hooks.build_wheel(folder + "/wheel")
    require_this_python(os.path.join(folder, "wheel", name))
    os.rename(os.path.join(folder, "wheel", name), os.path.join(output, name))
    print("Successfully built " + name)
