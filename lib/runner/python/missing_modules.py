"""Finds which of the modules that a wheel left out its code imports: `missing_modules.py QUESTION.json ANSWER.json`.

It reads the installed code and runs none of it.
"""

import ast
import importlib.machinery
import json
import os
import re
import sys
import sysconfig

SITE = sysconfig.get_path("platlib")
# Under such a condition an import may well be meant never to run for users on Linux.
GUARD = re.compile(
    r"TYPE_CHECKING|__name__|MYPY|platform|version_info|^\w*Constant\(value=False|'os'.*'name'|(?i:windows|win32)"
)
CATCHES = re.compile(r"ImportError|ModuleNotFoundError|Exception")


def is_installed(name: str) -> bool:
    if name in sys.builtin_module_names:
        return True
    search = sys.path
    for part in name.split("."):
        spec = importlib.machinery.PathFinder.find_spec(part, search)
        if spec is None:
            return False
        search = list(spec.submodule_search_locations or [])
    return True


def is_forgiving(handler: ast.ExceptHandler) -> bool:
    return handler.type is None or bool(CATCHES.search(ast.dump(handler.type)))


def imports(node: ast.AST, package: str, in_function: bool = False) -> object:
    """Each module that the code must be able to import, and whether that waits until a function is called."""
    if isinstance(node, ast.Import):
        yield from ((alias.name, in_function) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        above = package.split(".")[: package.count(".") + 2 - node.level] if node.level else []
        module = ".".join(filter(None, above + [node.module]))
        yield from ((module + "." + alias.name, in_function) for alias in node.names)
    elif isinstance(node, ast.If) and GUARD.search(ast.dump(node.test)):
        return
    elif isinstance(node, ast.Try) and any(map(is_forgiving, node.handlers)):
        return
    elif isinstance(node, ast.With) and any("suppress" in ast.dump(item) for item in node.items):
        return
    else:
        is_function = isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef))
        for child in ast.iter_child_nodes(node):
            yield from imports(child, package, in_function or is_function)


def importers(code: list, inside: list, beside: list) -> dict:
    """For each left-out module, a file that imports it.

    A module `beside` the wheel's packages may share its name with an optional requirement, so an import of it inside a
    function does not count.
    """
    absent = [name for name in inside + beside if not is_installed(name)]
    found = {}
    for file in code:
        with open(os.path.join(SITE, file), "rb") as opened:
            text = opened.read()
        likely = [name for name in absent if name not in found and name.rpartition(".")[2].encode() in text]
        try:
            named = list(imports(ast.parse(text), os.path.dirname(file).replace("/", "."))) if likely else []
        except (SyntaxError, ValueError, RecursionError):
            continue
        for name in likely:
            if any((one + ".").startswith(name + ".") and not (late and name in beside) for one, late in named):
                found[name] = file
    return found


def main(question_file: str, answer_file: str) -> None:
    with open(question_file, encoding="utf-8") as file:
        answer = importers(**json.load(file))
    with open(answer_file, "w") as file:
        json.dump(answer, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
