"""Answers the questions about installed projects, such as which ones a wheel imports and does not require."""

import collections
import csv
import importlib
import importlib.machinery
import mmap
import os
import re
import sys

METADATA_FOLDER = re.compile(r"(.+?)(?:-\d.*)?\.(?:dist|egg)-info$")
TEST_RUNNER = "pytest"


def read(path: str, size: int = -1) -> bytes:
    with open(path, "rb") as file:
        return file.read(size)


def recorded_paths(dist_info: str) -> set:
    try:
        with open(os.path.join(dist_info, "RECORD"), encoding="utf-8", errors="replace", newline="") as record:
            return {row[0] for row in csv.reader(record) if row}
    except OSError:
        return set()


def normalise(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def parse_requirement(line: str) -> object:
    from pip._vendor.packaging.requirements import Requirement

    try:
        return Requirement(line)
    except ValueError:
        return None


class Project:
    """An installed distribution."""

    def __init__(self, site: str, folder: str) -> None:
        self.site = site
        self.folder = os.path.join(site, folder)
        self.declared = None

    def text(self, name: str) -> str:
        path = os.path.join(self.folder, name)
        return read(path).decode("utf-8", "replace").replace("\r\n", "\n") if os.path.isfile(path) else ""

    def headers(self, name: str) -> list:
        return re.findall(r"(?im)^{}: *(.+)$".format(name), self.text("METADATA").partition("\n\n")[0])

    def requirements(self, extra: str) -> list:
        """What pip installs here for this project and one of its extras, or for none if that is empty."""
        if self.declared is None:
            of_an_egg = ("\n" + self.text("requires.txt")).partition("\n[")[0].split("\n")
            self.declared = list(filter(None, map(parse_requirement, self.headers("Requires-Dist") + of_an_egg)))
        return [
            (normalise(requirement.name), requirement.extras)
            for requirement in self.declared
            if requirement.marker is None or requirement.marker.evaluate({"extra": extra})
        ]

    def modules(self) -> set:
        return {path for path in recorded_paths(self.folder) if path.endswith((".py", ".so")) and path[0] != "."}


def installed_projects() -> dict:
    projects = {}
    for site in filter(os.path.isdir, sys.path):
        for match in filter(None, map(METADATA_FOLDER.match, sorted(os.listdir(site)))):
            projects.setdefault(normalise(match.group(1)), Project(site, match.group()))
    return projects


def closure(projects: dict, name: str, extras: object = ()) -> set:
    """A project, and all that installing it with these extras brings."""
    seen, pending = set(), [(name, extra) for extra in ["", *extras]]
    while pending:
        name, extra = pending.pop()
        if name in projects and (name, extra) not in seen:
            seen.add((name, extra))
            pending += [(other, one) for other, more in projects[name].requirements(extra) for one in ["", *more]]
    return {name for name, _ in seen}


def given_to_users(projects: dict, name: str, framework: str) -> set:
    """What the users of a wheel have: its requirements, the job's framework, and the program that it is a plugin of."""
    groups = re.findall(r"(?m)^\[([A-Za-z_]+)", projects[name].text("entry_points.txt"))
    files = {framework + "/__init__.py", framework + ".py"}
    hosts = [other for other in projects if framework and files & projects[other].modules()]
    return set().union(*(closure(projects, each) for each in [name, *map(normalise, groups), *hosts]))


def asked_for(projects: dict, name: str, words: list) -> dict:
    """The projects that the job or one of the wheel's extras names, each with its extras."""
    asked = collections.defaultdict(set)
    for extra in projects[name].headers("Provides-Extra"):
        for other, extras in projects[name].requirements(extra.strip()):
            asked[other].update(extras)
    for other, extras in re.findall(r"([\w.-]+)(?:\[([\w., -]*)\])?", " ".join(words)):
        asked[normalise(other)].update(extras.replace(",", " ").split())
    for other, project in projects.items():
        if other == TEST_RUNNER or os.path.exists(os.path.join(project.folder, "REQUESTED")):
            asked.setdefault(other, set())
    return {other: extras for other, extras in asked.items() if other in projects and other != name}


def holds(path: str, texts: list) -> bool:
    """Whether a file of any size holds one of these byte strings."""
    if not os.path.getsize(path):
        return False
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return any(content.find(text) >= 0 for text in texts)


def mentioners(site: str, files: list, project: Project) -> list:
    """Those of a wheel's `files` that may import one of the project's modules."""
    tops = {os.fsencode(re.split(r"[./]", path)[0]) for path in project.modules()}
    in_source = re.compile(rb"(?:\bfrom|import).*\b(?:" + b"|".join(map(re.escape, tops)) + rb")\b")
    in_binary = [top + end for top in tops for end in (b".", b"\0")]

    def mentions(path: str) -> object:
        return in_source.search(read(path)) if path.endswith(".py") else holds(path, in_binary)

    return [file for file in files if tops and mentions(os.path.join(site, file))]


def undeclared(project: str, files: list, words: list, framework: str, since: float) -> list:
    """The projects that one of a wheel's `files` may import, and that are here only as another's dependency.

    `words` are the job's `install` and `setup`. What was installed before the time `since` belongs to the image, which
    users are taken to have too, unless pytest brought it.
    """
    projects = installed_projects()
    given = given_to_users(projects, project, framework)
    asked = asked_for(projects, project, words)
    bringers = collections.defaultdict(list)
    for name, extras in sorted(asked.items()):
        for other in closure(projects, name, extras) - given - set(asked):
            bringers[other].append(name)
    found = []
    for name, others in sorted(bringers.items()):
        if TEST_RUNNER in others or os.stat(projects[name].folder).st_mtime >= since:
            importers = mentioners(projects[project].site, files, projects[name])
            found += [{"project": name, "broughtBy": others, "files": importers}] if importers else []
    return found


class Hider:
    """A finder that makes the modules in these files look as if they were not installed."""

    def __init__(self, files: set) -> None:
        self.files = files

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec is not None and spec.origin in self.files:
            raise ModuleNotFoundError("No module named {!r}".format(name), name=name)


def fail_without(hidden: list, modules: list) -> list:
    """Those of `modules` that cannot be imported while the `hidden` projects are absent."""
    files = collections.defaultdict(set)
    for name, project in installed_projects().items():
        files[name in hidden].update(os.path.join(project.site, path) for path in project.modules())
    # Projects that share a namespace may all hold its `__init__.py`.
    sys.meta_path.insert(0, Hider(files[True] - files[False]))
    failed = []
    for module in modules:
        try:
            importlib.import_module(module)
        except BaseException:
            failed.append(module)
    return failed
