"""Answers the runner's questions from inside a job's Python.

Its arguments are QUESTION ARGUMENTS.json ANSWER.json. It needs only the standard library of Python 3.6.
"""

import ast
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

from gpu_wheels_files import identify_framework
from gpu_wheels_projects import fail_without, holds, read, recorded_paths, undeclared  # noqa: F401

STAND_IN = b"# gpu-wheels"
ELF = b"\x7fELF"
CODE_FILE = re.compile(r"\.py[ci]?$|/py\.typed$")
# All the names that the usual ways of declaring a namespace package use.
NAMESPACE_NAMES = set(
    "__doc__ __path__ __name__ __import__ pkgutil extend_path pkg_resources declare_namespace "
    "ImportError ModuleNotFoundError Exception".split()
)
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


def does_nothing(code: bytes) -> bool:
    """Whether a module holds no more than comments, a docstring and the declaration of a namespace package."""
    try:
        tree = ast.parse(code)
        names = set(compile(tree, "module", "exec", dont_inherit=True).co_names)
    except (SyntaxError, ValueError, RecursionError):
        return False
    return names <= NAMESPACE_NAMES and not any(isinstance(node, ast.Raise) for node in ast.walk(tree))


def read_member(archive: str, member: str) -> bytes:
    import zipfile

    with zipfile.ZipFile(archive) as wheel:
        return wheel.read(min((name for name in wheel.namelist() if ("/" + name).endswith("/" + member)), key=len))


def namespaces(members: list) -> list:
    """For each wheel and `__init__.py` in it, whether that file does nothing but declare a namespace package."""
    return [does_nothing(read_member(archive, member)) for archive, member in members]


def is_extension(path: str) -> bool:
    """A file with no tag of a Python in its name may be a plain library, unless it has the function to import it."""
    stem, _, suffix = os.path.basename(path).partition(".")
    if suffix != "so":
        return suffix.endswith(".so") and "." + suffix in importlib.machinery.EXTENSION_SUFFIXES
    name = os.fsencode(os.path.basename(os.path.dirname(path)) if stem == "__init__" else stem)
    return holds(path, [start + name + b"\0" for start in (b"PyInit_", b"PyModExport_")])


def holdings(wheel: dict, modules: list) -> dict:
    """Which of a wheel's `modules` are extensions, and whether a test that uses the wheel must import anything.

    It need not if the wheel is a compiled program, or if its packages are only folders for libraries or data.
    """
    site = site_of(wheel)
    extensions = [file for file in modules if is_extension(os.path.join(site, file))]
    sources = [os.path.join(site, file) for file in modules if file.endswith(".py")]
    recorded = recorded_paths(os.path.join(site, wheel["distInfo"]))
    others = [file for file in recorded if not file.startswith(wheel["distInfo"]) and not CODE_FILE.search(file)]
    programs = [os.path.join(site, file) for file in others if re.match(r"(\.\./)+bin/[^/]+$", file)]
    is_program = any(os.path.isfile(path) and read(path, len(ELF)) == ELF for path in programs)
    is_container = bool(others) and all(does_nothing(read(path)) for path in sources)
    return {
        "extensions": extensions,
        "importable": bool(extensions or (sources and not is_program and not is_container)),
    }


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


def text_of(node: object) -> str:
    """The value of a string literal, which Python 3.6 keeps under another name."""
    value = vars(node).get("value", vars(node).get("s")) if type(node).__name__ in ("Constant", "Str") else ""
    return value if isinstance(value, str) else ""


def named_in(statements: list, package: str) -> tuple:
    """The modules that these statements of `package` import, and all of their string literals."""
    imported, texts = set(), set()
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Import):
            imported.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package.split(".")[: package.count(".") + 2 - node.level] if node.level else []
            module = ".".join(filter(None, above + [node.module]))
            imported.update(module + "." + alias.name for alias in node.names)
        elif isinstance(node, ast.Call) and node.args:
            if getattr(node.func, "attr", getattr(node.func, "id", "")) in ("import_module", "__import__"):
                imported.add(text_of(node.args[0]))
        else:
            texts.add(text_of(node))
    return imported, texts


def includes(modules: set, name: str) -> bool:
    """Whether importing `modules` imports `name`, as one of them or as a package above one."""
    return any((module + ".").startswith(name + ".") for module in modules)


def importers(wheel: dict, files: list, names: list, kindred: list) -> dict:
    """For each of `names`, one of the wheel's `files` that imports it.

    `kindred` are the names that look like part of the project. For those, a file that only mentions the name counts
    too.
    """
    site, found = site_of(wheel), {}
    for file in files:
        code = read(os.path.join(site, file))
        likely = [name for name in names if name not in found and name.rpartition(".")[2].encode() in code]
        if not file.endswith(".py"):
            found.update((name, file) for name in likely if name in kindred)
        elif likely:
            try:
                imported, texts = named_in(ast.parse(code).body, os.path.dirname(file).replace("/", "."))
            except (SyntaxError, ValueError, RecursionError):
                continue
            for name in likely:
                if includes(imported | texts if name in kindred else imported, name):
                    found[name] = file
    return found


def certain_importers(wheel: dict, files: list, names: list) -> dict:
    """For each of `names`, one of the wheel's `files` that cannot be imported without it."""
    site, found = site_of(wheel), {}
    for file in files:
        code = read(os.path.join(site, file))
        if file.endswith(".py") and re.search(rb"(?m)^(?:from|import) .*test", code):
            try:
                statements = [node for node in ast.parse(code).body if isinstance(node, (ast.Import, ast.ImportFrom))]
            except (SyntaxError, ValueError, RecursionError):
                continue
            imported, _ = named_in(statements, os.path.dirname(file).replace("/", "."))
            found.update((name, file) for name in names if includes(imported, name))
    return found


def mentions(wheel: dict, files: list, texts: list) -> dict:
    """For each of `texts`, one of the wheel's `files` that holds it."""
    site, found = site_of(wheel), {}
    for file in files:
        code = read(os.path.join(site, file))
        found.update((text, file) for text in texts if text.encode() in code)
    return found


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
    answer = globals()[question](**arguments)
    with open(answer_file, "w") as file:
        json.dump(answer, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
