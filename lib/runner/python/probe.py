"""Answers the runner's questions from inside a job's Python: `probe.py QUESTION ARGUMENTS.json ANSWER.json`.

It needs only the standard library of Python 3.6.
"""

import csv
import glob
import hashlib
import importlib
import importlib.machinery
import importlib.util
import json
import os
import re
import sys
import sysconfig

STAND_IN = b"# gpu-wheels"


def digest(path: str) -> str:
    hashed = hashlib.sha256()
    with open(path, "rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            hashed.update(block)
    return hashed.hexdigest()


def entries(folder: str, pattern: str) -> list:
    return glob.glob(os.path.join(glob.escape(folder), pattern))


def recorded_paths(dist_info: str) -> set:
    try:
        with open(os.path.join(dist_info, "RECORD"), encoding="utf-8", errors="replace", newline="") as record:
            return {row[0] for row in csv.reader(record) if row}
    except OSError:
        return set()


def supported_tags() -> list:
    """Best first, in the opinion of the pip that will install the wheels."""
    try:
        from pip._vendor.packaging.tags import sys_tags

        return [str(tag) for tag in sys_tags()]
    except ImportError:
        old = "pip.pep425tags" if importlib.util.find_spec("pip.pep425tags") else "pip._internal.pep425tags"
        return ["-".join(tag) for tag in importlib.import_module(old).get_supported()]


def describe(helpers: str) -> dict:
    """Also puts `helpers` on the path, in a way that outlasts a command's own PYTHONPATH."""
    try:
        os.makedirs(sysconfig.get_path("purelib"), exist_ok=True)
        with open(os.path.join(sysconfig.get_path("purelib"), "gpu_wheels.pth"), "w") as file:
            # In ASCII, or a Python that a test runs under another locale would fail to read it, and to start.
            file.write("import os, sys; sys.path.append(os.fsdecode({!r}))\n".format(os.fsencode(helpers)))
    except OSError:
        pass
    pip = importlib.import_module("pip").__version__ if importlib.util.find_spec("pip") else None
    return {"executable": sys.executable, "version": "{}.{}.{}".format(*sys.version_info), "pip": pip}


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
    if not (spec.has_location and os.path.isfile(spec.origin)):
        return False
    with open(spec.origin, "rb") as file:
        return file.read(len(STAND_IN)) == STAND_IN


def framework(name: str) -> object:
    """Read from metadata where there is any, since importing a framework takes seconds."""
    spec = find(name)
    if spec is None or not spec.has_location:
        return None
    files = [spec.origin]
    site = spec.origin
    for _ in range(name.count(".") + (2 if spec.submodule_search_locations else 1)):
        site = os.path.dirname(site)
    if spec.submodule_search_locations:
        files += entries(os.path.dirname(spec.origin), "version.py")
    build = "".join(digest(file) for file in files if os.path.isfile(file))
    likely_first = sorted(entries(site, "*.dist-info"), key=lambda path: name not in os.path.basename(path).lower())
    for dist_info in likely_first:
        if os.path.relpath(spec.origin, site) in recorded_paths(dist_info):
            return {"version": dist_info[: -len(".dist-info")].rpartition("-")[2], "build": build}
    return {"version": str(getattr(importlib.import_module(name), "__version__", "unknown")), "build": build}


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
    """For each wheel, how its installed files differ from it."""
    differences = []
    for wheel in wheels:
        site = site_of(wheel)
        if site is None:
            differences.append(["it is no longer installed"])
            continue
        found = [path + " was added" for path in strays(site, wheel)]
        for path, sha256 in wheel["files"].items():
            file = os.path.join(site, path)
            if not os.path.isfile(file):
                found.append(path + " is missing")
            # Wheels that share a namespace may each bring its `__init__.py`.
            elif sha256 and digest(file) not in [other["files"].get(path) for other in wheels]:
                found.append(path + " has changed")
        differences.append(found)
    return differences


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
        names = [re.sub(r"[-_.]+", "-", re.match(r"[\w.-]*", line.strip()).group()).lower() for line in lines]
        kept = [line for line, name in zip(lines, names) if name not in projects]
        if kept != lines:
            places[index] = os.path.join(folder, "unpinned-{}.txt".format(index))
            with open(places[index], "w", encoding="utf-8") as copy:
                copy.write("\n".join(kept))
    return " ".join(places) if places != given else None


def load(name: str) -> None:
    importlib.import_module(name)


def main(question: str, arguments_file: str, answer_file: str) -> None:
    own_folder = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.realpath(folder) != own_folder]
    with open(arguments_file, encoding="utf-8") as file:
        arguments = json.load(file)
    questions = {each.__name__: each for each in (describe, survey, framework, tidy, compare, locate, unpin, load)}
    answer = questions[question](**arguments)
    with open(answer_file, "w") as file:
        json.dump(answer, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
