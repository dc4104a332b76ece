"""Answers the questions about what a wheel's files hold, such as which of them import a module."""

import ast
import importlib.machinery
import os
import re

from gpu_wheels_installed import compare, locate, site_of
from gpu_wheels_projects import holds, read, recorded_paths

ELF = b"\x7fELF"
CODE_FILE = re.compile(r"\.py[ci]?$|/py\.typed$")
# All the names that the usual ways of declaring a namespace package use.
NAMESPACE_NAMES = set(
    "__doc__ __path__ __name__ __import__ pkgutil extend_path pkg_resources declare_namespace "
    "ImportError ModuleNotFoundError Exception".split()
)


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


def examine(wheels: list, names: list, modules: list) -> dict:
    """Three answers in one. `modules` has a list for each wheel whose holdings are wanted."""
    installations = compare(wheels)
    is_intact = not any(one["differences"] for one in installations)
    held = list(map(holdings, wheels, modules)) if is_intact else []
    return {"installations": installations, "holdings": held, "places": locate(wheels, names)}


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
