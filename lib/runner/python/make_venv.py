"""Makes a virtual environment with pip in it: `make_venv.py FOLDER`.

`python -m venv` spends seconds on unpacking and compiling pip, and on Debian it needs a package that is often missing.
So the environment borrows the interpreter's own pip, and nothing else of its packages.
"""

import glob
import importlib.util
import os
import subprocess
import sys
import venv

# While `setup` runs, the variable names run_pip.py.
LAUNCHER = '#!/bin/sh\nexec "${0%/*}/python" "${GPU_WHEELS_PIP:--mpip}" "$@"\n'


def own_pip() -> list:
    """The folders of this interpreter's pip, if they work on their own."""
    spec = importlib.util.find_spec("pip")
    if spec is None or spec.origin is None or sys.version_info < (3, 8):
        return []
    package = os.path.dirname(spec.origin)
    metadata = glob.glob(glob.escape(package) + "-*.dist-info")
    # Some distributions move pip's dependencies out of it.
    whole = os.path.isdir(os.path.join(package, "_vendor", "packaging"))
    return [package] + metadata if whole and len(metadata) == 1 else []


def lend_pip(folders: list, target: str) -> None:
    # The links are outside the environment, so that upgrading pip installs a new copy and leaves the borrowed one
    # alone.
    lent = os.path.join(os.path.dirname(target), "lent-pip")
    os.mkdir(lent)
    for folder in folders:
        os.symlink(folder, os.path.join(lent, os.path.basename(folder)))
    site = glob.glob(os.path.join(glob.escape(target), "lib", "*", "site-packages"))[0]
    with open(os.path.join(site, "lent_pip.pth"), "w") as path_file:
        path_file.write("../../../../" + os.path.basename(lent) + "\n")
    for name in ("pip", "pip3", "pip{}.{}".format(*sys.version_info)):
        with open(os.path.join(target, "bin", name), "w") as launcher:
            launcher.write(LAUNCHER)
        os.chmod(launcher.name, 0o755)


def main(target: str) -> None:
    folders = own_pip()
    venv.create(target, symlinks=True, with_pip=not folders)
    if folders:
        lend_pip(folders, target)
    elif sys.version_info < (3, 8):
        # These Pythons come with a pip too old for today's wheel tags and PEP 517. If the upgrade fails, the old pip
        # stays.
        subprocess.call([os.path.join(target, "bin", "python"), "-m", "pip", "install", "--quiet", "pip>=21"])
    print("Python {}.{}.{}".format(*sys.version_info))


if __name__ == "__main__":
    main(sys.argv[1])
