"""Answers the questions about this Python: what it is, where its imports lead, and whether the wheels are intact."""

import glob
import hashlib
import importlib
import importlib.machinery
import importlib.util
import os
import re
import sys
import sysconfig

from gpu_wheels_files import identify_framework
from gpu_wheels_projects import normalise, read, recorded_paths

STAND_IN = b"# gpu-wheels"
# The .pth file must be ASCII, or a Python that a test runs under another locale would fail to start.
PATH_FILE = (
    "import os, sys; helpers = os.fsdecode({!r}); os.access(helpers + '/settings.json', os.R_OK) "
    "and (sys.path.append(helpers), __import__('gpu_wheels_witness'))\n"
)


def digest(path: str) -> str:
    hashed = hashlib.sha256()
    with open(path, "rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            hashed.update(block)
    return hashed.hexdigest()


def entries(folder: str, pattern: str) -> list:
    return glob.glob(os.path.join(glob.escape(folder), pattern))


def supported_tags() -> list:
    """The tags that this Python's pip accepts, best first."""
    try:
        from pip._vendor.packaging.tags import sys_tags

        return [str(tag) for tag in sys_tags()]
    except ImportError:
        old = "pip.pep425tags" if importlib.util.find_spec("pip.pep425tags") else "pip._internal.pep425tags"
        return ["-".join(tag) for tag in importlib.import_module(old).get_supported()]


def describe(helpers: str) -> dict:
    """Describes this Python, and writes a .pth file that starts the witness even if the command resets PYTHONPATH."""
    try:
        os.makedirs(sysconfig.get_path("purelib"), exist_ok=True)
        with open(os.path.join(sysconfig.get_path("purelib"), "gpu_wheels.pth"), "w") as file:
            file.write(PATH_FILE.format(os.fsencode(helpers)))
    except OSError:
        pass
    pip = importlib.import_module("pip").__version__ if importlib.util.find_spec("pip") else None
    version, platform = "{}.{}.{}".format(*sys.version_info), "{0.sysname} {0.machine}".format(os.uname())
    return {"executable": sys.executable, "version": version, "pip": pip, "platform": platform}


def survey() -> dict:
    names = [name for folder in sys.path if os.path.isdir(folder) for name in os.listdir(folder)]
    found = [re.match(r"(.+?)(-\d.*)?\.(dist-info|egg-info|egg-link|egg)$", name) for name in names]
    return {"tags": supported_tags(), "projects": [match.group(1) for match in found if match]}


def find(name: str) -> object:
    """Where `import name` would lead, without running any of its code."""
    parts = name.split(".")
    spec = importlib.util.find_spec(parts[0]) if parts[0] not in sys.modules else sys.modules[parts[0]].__spec__
    search = sys.path
    for depth, part in enumerate(parts):
        if depth > 0:
            search = list(spec.submodule_search_locations or [])
            spec = importlib.machinery.PathFinder.find_spec(part, search)
        while spec is not None and is_stand_in(spec):
            beside = os.path.realpath(os.path.dirname(os.path.dirname(spec.origin)))
            search = [folder for folder in search if os.path.realpath(folder) != beside]
            spec = importlib.machinery.PathFinder.find_spec(part, search)
        if spec is None:
            return None
    return spec


def is_stand_in(spec: object) -> bool:
    return spec.has_location and os.path.isfile(spec.origin) and read(spec.origin, len(STAND_IN)) == STAND_IN


def framework(name: str, site: str = "") -> object:
    """The version and the build of a framework, or None if it is not installed.

    The version comes from metadata if possible, since importing a framework takes seconds. `site`, if given, is another
    Python's site-packages folder to look in.
    """
    if site:
        sys.path[:] = [site]
    spec = find(name)
    if spec is None or not spec.has_location:
        return None
    identity = identify_framework(name, spec.origin)
    if not identity["version"] and not site:
        identity["version"] = str(getattr(importlib.import_module(name), "__version__", "unknown"))
    return identity


def site_of(wheel: dict) -> object:
    return next((folder for folder in sys.path if os.path.isdir(os.path.join(folder, wheel["distInfo"]))), None)


def strays(site: str, wheel: dict) -> list:
    """Modules that lie inside the wheel's packages and that no installed distribution accounts for."""
    packages = {os.path.dirname(path) for path in wheel["files"] if path.endswith("/__init__.py")}
    found = []
    for package in sorted(packages):
        for folder, subfolders, names in os.walk(os.path.join(site, package)):
            here = os.path.relpath(folder, site)
            subfolders[:] = [name for name in subfolders if os.path.join(here, name) not in packages]
            found += [os.path.join(here, name) for name in names if name.endswith(".py")]
    found = set(found) - set(wheel["files"])
    for dist_info in entries(site, "*.dist-info") if found else []:
        if os.path.basename(dist_info).lower().split("-")[0] != wheel["distInfo"].lower().split("-")[0]:
            found -= recorded_paths(dist_info)
    return sorted(found)


def tidy(wheels: list) -> list:
    """Removes what is left of a copy that pip could not uninstall."""
    removed = []
    for wheel in wheels:
        site = site_of(wheel)
        for path in strays(site, wheel) if site else []:
            os.remove(os.path.join(site, path))
            removed.append(path)
    return removed


def compare(wheels: list) -> list:
    """For each wheel, where it is installed and how the files there differ from it."""
    answers = []
    for wheel in wheels:
        site = site_of(wheel)
        if site is None:
            answers.append({"differences": ["it is no longer installed"]})
            continue
        found = [path + " was added" for path in strays(site, wheel)]
        for path, sha256 in wheel["files"].items():
            file = os.path.join(site, path)
            if not os.path.isfile(file):
                found.append(path + " is missing")
            # The runner has made sure that two wheels differ only in files where it does not matter which one wins.
            elif sha256 and digest(file) not in [other["files"].get(path) for other in wheels]:
                found.append(path + " has changed")
        answers.append({"site": site, "differences": found})
    return answers


def available(wheels: list, names: list, checkouts: list) -> list:
    """Those of `names` that users get without the checkout: they are installed, or one of the wheels requires them."""
    sys.path[:] = [path for path in sys.path if "-packages" in path or not (path + "/").startswith(tuple(checkouts))]
    required = set()
    for wheel in wheels:
        with open(os.path.join(site_of(wheel), wheel["distInfo"], "METADATA"), "rb") as metadata:
            required.update(re.findall(rb"(?m)^requires-dist: *([\w.-]+)", metadata.read().lower()))
    required = {re.sub(r"[-_.]+", "_", project.decode()) for project in required}
    return [name for name in names if re.sub(r"[_.]+", "_", name.lower()) in required or find(name) is not None]


def locate(wheels: list, names: list) -> list:
    """For each name, where a command started here would import it from, and whether that is one of the wheels."""
    sites = [(site_of(wheel), wheel["files"]) for wheel in wheels]
    installed = {os.path.join(os.path.realpath(site), path) for site, files in sites if site for path in files}
    standard = os.path.realpath(sysconfig.get_path("stdlib")) + os.sep
    sys.path.insert(0, os.getcwd())
    places = []
    for name in names:
        spec = find(name)
        if spec is None:
            places.append({"kind": "absent"})
            continue
        paths = [spec.origin] if spec.has_location else list(spec.submodule_search_locations or [])
        paths = [os.path.realpath(path) for path in paths]
        if any(file == path or file.startswith(path + os.sep) for path in paths for file in installed):
            kind = "wheel"
        elif all(path.startswith(standard) and "-packages" + os.sep not in path for path in paths):
            kind = "standard"
        else:
            kind = "elsewhere"
        places.append({"kind": kind, "path": paths[0] if paths else "the interpreter"})
    return places


def unpin(projects: list, folder: str) -> object:
    """PIP_CONSTRAINT with copies of its files that leave these projects free, or None if none of them is pinned."""
    given = os.environ.get("PIP_CONSTRAINT", "").split()
    places = list(given)
    for index, place in enumerate(given):
        if not os.path.isfile(place):
            continue
        with open(place, encoding="utf-8", errors="replace") as file:
            lines = file.read().replace("\\\n", " ").splitlines()
        names = [normalise(re.match(r"[\w.-]*", line.strip()).group()) for line in lines]
        kept = [line for line, name in zip(lines, names) if name not in projects]
        if kept != lines:
            places[index] = os.path.join(folder, "unpinned-{}.txt".format(index))
            with open(places[index], "w", encoding="utf-8") as copy:
                copy.write("\n".join(kept))
    return " ".join(places) if places != given else None


def load(name: str) -> None:
    importlib.import_module(name)
