"""Tries an installed wheel as its first user would, with no GPU: `first_user.py QUESTION.json ANSWER.json`.

It only reports what happened, and `first-user.ts` judges that. Each trial has a process of its own, so that none helps
another along, and a crash ends only that trial.
"""

import configparser
import ctypes
import functools
import importlib
import importlib.machinery
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import traceback

NO_DRIVER_LIBRARY = r"lib(cuda|nvidia-[\w-]+|nvcuvid|nvoptix)\.so[.\d]*(: cannot open|\W+(not found|No such file))"
NO_LIBRARY = re.compile(r"([^\s:'\"]+): cannot open shared object|Error loading shared library ([^\s:]+)")
NO_SYMBOL = re.compile(r"undefined symbol: (\w+)")
SCRIPT_GROUPS = ("console_scripts", "gui_scripts")
RTLD_DI_LINKMAP = 2
FE_DFL_ENV = -1
SITE = sysconfig.get_path("platlib")
HOME = os.path.realpath(sys.prefix) + os.sep
with open(sys.argv[1], encoding="utf-8") as question_file:
    QUESTION = json.load(question_file)


class BadTarget(Exception):
    """An entry point names something that its module lacks, or a script names what cannot be called."""


def drop_library_path() -> None:
    """The loader reads LD_LIBRARY_PATH once, so this starts again with only what the interpreter itself may need."""
    given = [folder for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]
    kept = [folder for folder in given if os.path.normpath(folder) == os.path.join(sys.base_prefix, "lib")]
    if kept != given:
        os.environ["LD_LIBRARY_PATH"] = ":".join(kept)
        os.execv(sys.executable, [sys.executable, "-I", *sys.argv])


def apart(work: object) -> dict:
    """Gives what `work` returns in a copy of this process."""
    with tempfile.TemporaryFile("w+") as file:
        child = os.fork()
        if child == 0:
            try:
                json.dump(work(), file)
                file.flush()
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)
        status = os.waitpid(child, 0)[1]
        file.seek(0)
        written = file.read()
    if written:
        return json.loads(written)
    if not os.WIFSIGNALED(status):
        return {"error": {"summary": "Python ended with status {}.".format(os.WEXITSTATUS(status))}}
    name = {known.value: known.name for known in signal.Signals}.get(os.WTERMSIG(status), "a signal")
    return {"error": {"summary": "Python was killed by {}.".format(name), "signal": name}}


def attempt(action: object) -> object:
    try:
        action()
    except BaseException as error:
        return error
    return None


def causes(error: object) -> list:
    """Packages often catch the loader's error and raise one of their own."""
    if error is None:
        return []
    return [error] + causes(error.__cause__ or (None if error.__suppress_context__ else error.__context__))


def is_about_driver(error: object) -> bool:
    """A package may blame the GPU for any failed import, so a missing module or symbol counts first."""
    said = " ".join(map(str, causes(error)))
    if NO_SYMBOL.search(said) or any(isinstance(cause, ModuleNotFoundError) for cause in causes(error)):
        return False
    return bool(re.search(NO_DRIVER_LIBRARY + "|" + QUESTION["noDriver"], said, re.IGNORECASE))


def missing_library(error: object) -> object:
    found = NO_LIBRARY.search(" ".join(map(str, causes(error))))
    return found and (found.group(1) or found.group(2))


def describe(error: object) -> object:
    modules = [cause.name for cause in causes(error) if isinstance(cause, ModuleNotFoundError)]
    symbols = NO_SYMBOL.findall(" ".join(map(str, causes(error))))
    is_bad_target = isinstance(error, BadTarget)
    first_line = str(error).strip().partition("\n")[0].replace(SITE + os.sep, "")
    return error and {
        "summary": first_line if is_bad_target else "{}: {}".format(type(error).__name__, first_line),
        "traceback": "".join(traceback.format_exception(type(error), error, error.__traceback__)),
        "module": modules[0] if modules else None,
        "library": missing_library(error),
        "symbol": symbols[0] if symbols else None,
        "isBadTarget": is_bad_target,
    }


def stand_in_for_driver_modules() -> None:
    """Lets an import go on past each extension module that links the driver, to show what else is missing."""
    from unittest.mock import MagicMock

    loader = importlib.machinery.ExtensionFileLoader
    create, execute = loader.create_module, loader.exec_module

    def create_module(self: object, spec: object) -> object:
        try:
            return create(self, spec)
        except ImportError as error:
            if not is_about_driver(error):
                raise
            return MagicMock(__all__=[])

    def exec_module(self: object, module: object) -> None:
        if not isinstance(module, MagicMock):
            execute(self, module)

    loader.create_module, loader.exec_module = create_module, exec_module


def borrowed(libraries: list) -> dict:
    """A library that happens to be on this machine would make any load pass, so this says which came from there."""

    class LinkMap(ctypes.Structure):
        _fields_ = (("address", ctypes.c_void_p), ("name", ctypes.c_char_p))

    places = {}
    for library in libraries:
        try:
            handle = ctypes.CDLL(library, os.RTLD_NOLOAD)._handle
        except OSError:
            continue
        found = ctypes.POINTER(LinkMap)()
        ctypes.CDLL(None).dlinfo(ctypes.c_void_p(handle), RTLD_DI_LINKMAP, ctypes.byref(found))
        places[library] = os.path.realpath(os.fsdecode(found.contents.name))
    return {library: path for library, path in places.items() if not path.startswith(HOME)}


def try_import(action: object, libraries: list) -> dict:
    error = attempt(action)
    lacks_driver = is_about_driver(error)
    if lacks_driver:
        stand_in_for_driver_modules()
        error = attempt(action)
        # A mock in place of an extension can cause any error, so only something that is not installed counts.
        is_absent = isinstance(error, ModuleNotFoundError) and (error.name or "").partition(".")[0] not in sys.modules
        error = error if is_absent or isinstance(error, BadTarget) else None
    return {"error": describe(error), "lacksDriver": lacks_driver, "borrowed": borrowed(libraries)}


def entry_points(dist_info: str) -> list:
    parser = configparser.ConfigParser(delimiters="=", interpolation=None, strict=False)
    parser.optionxform = str
    parser.read(os.path.join(SITE, dist_info, "entry_points.txt"), encoding="utf-8")
    return [(group, name, target) for group in parser.sections() for name, target in parser.items(group)]


def load_entry_point(kind: str, name: str, target: str) -> None:
    module, _, path = re.sub(r"\[.*|\s", "", target).partition(":")
    # Some scripts run as soon as they are imported.
    sys.argv[:] = [name, "--help"]
    try:
        found = importlib.import_module(module)
        if kind == "script":
            # The launcher of a script says "from MODULE import NAME", which also finds a submodule.
            __import__(module, fromlist=[path.partition(".")[0]])
    except SystemExit as ending:
        if ending.code:
            raise
        return
    # Some hosts take the name of a file in the package, as napari does.
    if kind == "plugin" and any(os.path.isfile(os.path.join(at, path)) for at in getattr(found, "__path__", [])):
        return
    for part in filter(None, path.split(".")):
        if not hasattr(found, part):
            raise BadTarget("{} has no {}".format(module, path))
        found = getattr(found, part)
    if kind == "script" and not callable(found):
        raise BadTarget("{} is a {}, which cannot be called".format(target, type(found).__name__))


@functools.lru_cache(maxsize=None)
def installed_libraries() -> dict:
    return {name: os.path.join(at, name) for at, _, names in os.walk(HOME) for name in names if ".so" in name}


def load_with_needs(path: str, mode: int = ctypes.RTLD_LOCAL, tried: tuple = ()) -> None:
    """Loads a library after the installed ones that it needs, as code that loads libraries by their paths does."""
    try:
        ctypes.CDLL(path, mode)
    except OSError as error:
        needed = installed_libraries().get(missing_library(error))
        if needed is None or needed in tried:
            raise
        load_with_needs(needed, mode, tried + (needed,))
        load_with_needs(path, mode, tried + (needed,))


def load_with_help(binary: dict, others: list, preloads: bool) -> None:
    """Loads a binary after all that its package may load first."""
    path = os.path.join(SITE, binary["path"])
    package = os.path.dirname(binary["path"]).split("/")
    for depth in range(len(package)):
        attempt(functools.partial(importlib.import_module, ".".join(package[: depth + 1])))
    # Python finds a module's libraries by their search paths alone, unless the wheel's code has loaded them.
    if binary["isModule"] and not preloads:
        ctypes.CDLL(path)
        return
    for name in binary["needed"]:
        if name in installed_libraries():
            attempt(functools.partial(load_with_needs, installed_libraries()[name]))
    if attempt(lambda: load_with_needs(path)) is not None:
        for other in others:
            attempt(functools.partial(load_with_needs, os.path.join(SITE, other["path"]), ctypes.RTLD_GLOBAL))
        load_with_needs(path)


def try_load(action: object, libraries: list) -> dict:
    # The framework may have changed how numbers are rounded, which is not the wheel's doing.
    attempt(lambda: ctypes.CDLL("libm.so.6").fesetenv(ctypes.c_void_p(FE_DFL_ENV)))
    error = attempt(action)
    lacks_driver = is_about_driver(error)
    return {
        "error": None if lacks_driver else describe(error),
        "lacksDriver": lacks_driver,
        "borrowed": borrowed(libraries),
        "flushesToZero": sys.float_info.min / 2 == 0,
    }


def try_binary(binary: dict, others: list, preloads: bool, libraries: list) -> dict:
    own = [library for library in libraries if library in binary["needed"]]
    outcome = apart(lambda: try_load(lambda: ctypes.CDLL(os.path.join(SITE, binary["path"])), own))
    if outcome["error"] or outcome["borrowed"]:
        outcome = apart(lambda: try_load(lambda: load_with_help(binary, others, preloads), own))
    return outcome


def try_program(path: str, libraries: list) -> dict:
    """Asks the loader for the program's libraries, without running it. A launcher may point it at installed ones."""
    listing = subprocess.run(["ldd", path], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL).stdout
    places = dict(re.findall(r"(\S+) => (not found|\S+)", os.fsdecode(listing)))
    outside = {name: places[name] for name in libraries if name in places and name not in installed_libraries()}
    absent = [name for name, place in outside.items() if place == "not found"]
    return (
        {"error": {"summary": absent[0] + " is not found", "library": absent[0]}} if absent else {"borrowed": outside}
    )


def loads_by_path(modules: list) -> bool:
    for module in modules:
        with open(os.path.join(SITE, module), "rb") as file:
            if re.search(rb"CDLL|LoadLibrary|RTLD_GLOBAL|dlopen|load_\w*lib", file.read()):
                return True
    return False


def try_wheel() -> list:
    libraries, binaries, trials = QUESTION["libraries"], QUESTION["binaries"], []

    def import_apart(action: object, **subject: str) -> None:
        trials.append(dict(apart(lambda: try_import(action, libraries)), **subject))

    for name in QUESTION["packages"]:
        import_apart(functools.partial(importlib.import_module, name), kind="import", name=name)
    for group, name, target in entry_points(QUESTION["distInfo"]):
        kind = "script" if group in SCRIPT_GROUPS else "plugin"
        load = functools.partial(load_entry_point, kind, name, target)
        import_apart(load, kind=kind, group=group, name=name, target=target)

    # Users are expected to import a framework before an extension that links with it.
    for name in QUESTION["frameworks"]:
        attempt(functools.partial(importlib.import_module, name))
    for name in QUESTION["extensions"]:
        import_apart(functools.partial(importlib.import_module, name), kind="import", name=name)
    preloads = bool(binaries) and loads_by_path(QUESTION["code"])
    shared = [binary for binary in binaries if not binary["isModule"]]
    for binary in binaries:
        others = [other for other in shared if other is not binary]
        trials.append(dict(try_binary(binary, others, preloads, libraries), kind="binary", name=binary["path"]))
    for program in QUESTION["programs"] if shutil.which("ldd") else []:
        place = os.path.join(SITE if program["inSite"] else sys.prefix, program["path"])
        trials.append(dict(try_program(place, libraries), kind="binary", name=program["path"]))
    return trials


def main(answer_file: str) -> None:
    if not QUESTION["keepsLibraryPath"]:
        drop_library_path()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    trials = try_wheel()
    installed = [library for library in QUESTION["libraries"] if library in installed_libraries()]
    with open(answer_file, "w") as file:
        json.dump({"trials": trials, "installed": installed}, file)


if __name__ == "__main__":
    main(sys.argv[2])
