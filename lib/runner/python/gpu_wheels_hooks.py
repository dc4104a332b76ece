"""Makes the scripts by which a build reaches gpu_wheels_launcher.py, and prints the variables that lead to them.

No single switch reaches every build system, and none of these overrides a choice of the job's own.
"""

import json
import os
import shlex
import shutil
import sys
import sysconfig
from typing import Dict, List, Optional

HERE = os.path.dirname(os.path.abspath(__file__))
LAUNCHERS = ["CMAKE_C_COMPILER_LAUNCHER", "CMAKE_CXX_COMPILER_LAUNCHER", "CMAKE_CUDA_COMPILER_LAUNCHER"]


def script(path: str, *arguments: str) -> str:
    path = os.path.join(HERE, path)
    # The command may replace the job's virtual environment.
    words = [os.path.realpath(sys.executable), "-I", "-S", os.path.join(HERE, "gpu_wheels_launcher.py")] + list(
        arguments
    )
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "w") as file:
        file.write('#!/bin/sh\nexec {} "$@"\n'.format(" ".join(map(shlex.quote, words))))
    os.chmod(path, 0o755)
    return path


def stand_in_for_compilers() -> None:
    """setuptools and make take no launcher. CC would not do, since torch hands it to nvcc."""
    pythons = [(sysconfig.get_config_var(name) or "cc").split()[0] for name in ("CC", "CXX")]
    for name in {"cc", "c++", "gcc", "g++", "clang", "clang++"}.union(pythons):
        if "/" not in name and shutil.which(name):
            script("bin/" + name, "named", name)


def mirror_toolkit(home: str, name: str) -> Optional[str]:
    """A folder of links to a toolkit, whose nvcc is ours. torch without ninja, and many a setup.py, call that one."""
    nvcc = os.path.join(home, "bin", "nvcc")
    # /usr and a conda environment hold much more than a toolkit.
    if not os.path.isfile(nvcc) or any(os.path.exists(os.path.join(home, "bin", one)) for one in ("sh", "python")):
        return None
    mirror = os.path.join(HERE, name)
    script(name + "/bin/nvcc", "launch", nvcc)
    for folder in ("", "bin"):
        for member in os.listdir(os.path.join(home, folder)):
            if not os.path.lexists(os.path.join(mirror, folder, member)):
                os.symlink(os.path.join(home, folder, member), os.path.join(mirror, folder, member))
    return mirror


def toolkit_variables(path: List[str]) -> Dict[str, str]:
    """Changes only the ways to a toolkit that the job already has, so that its command can still choose another."""
    variables = {}
    for name in ("CUDA_HOME", "CUDA_PATH"):
        home = os.environ.get(name, "")
        variables[name] = os.path.isabs(home) and mirror_toolkit(home, name.lower())
    folder = os.path.dirname(shutil.which("nvcc") or "")
    mirror = os.path.isabs(folder) and folder in path and mirror_toolkit(os.path.dirname(folder), "cuda")
    if mirror:
        path.insert(path.index(folder), os.path.join(mirror, "bin"))
    return {name: value for name, value in variables.items() if value}


def main() -> None:
    if any(name.startswith("SCCACHE_") for name in os.environ):
        sys.exit("the job has SCCACHE_ variables, so it runs sccache by itself.")
    with open(os.path.join(HERE, "settings.json")) as file:
        settings = json.load(file)
    # Meson looks for this name on PATH, and Rust's cc crate knows the wrapper by it.
    script("bin/sccache", "sccache")
    launcher = script("launch/sccache", "launch")
    variables = {name: launcher for name in LAUNCHERS + ["RUSTC_WRAPPER"]}
    variables["PYTORCH_NVCC"] = script("torch/nvcc", "torch")
    variables = {name: value for name, value in variables.items() if name not in os.environ}
    path = os.environ.get("PATH", os.defpath).split(os.pathsep)
    if settings["standIns"]:
        variables.update(toolkit_variables(path))
        if not settings["usesCcache"]:
            stand_in_for_compilers()
    variables["PATH"] = os.pathsep.join([os.path.join(HERE, "bin")] + path)
    json.dump(variables, sys.stdout)


main()
