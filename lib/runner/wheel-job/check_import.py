"""Imports a wheel's modules as its user would, on a machine with no GPU: `check_import.py QUESTION.json OUTCOME.json`.

A library that happens to be on this machine would make any import pass, so it also reports where each was found.
"""

import importlib
import importlib.machinery
import json
import os
import re
import sys
import traceback

NO_DRIVER = re.compile(
    r"lib(cuda|nvidia-[\w-]+|nvcuvid|nvoptix)\.so[.\d]*(: cannot open|\W+(not found|No such file))"
    r"|driver version is insufficient|InsufficientDriver|no NVIDIA driver|CUDA driver (library )?(cannot be|not) found"
    r"|no CUDA-capable device|No CUDA GPUs are available|CUDA_ERROR_NO_DEVICE|NVML Shared Library Not Found",
    re.IGNORECASE,
)
RTLD_DI_LINKMAP = 2


def drop_library_path() -> None:
    """The loader reads LD_LIBRARY_PATH once, so this starts again with only what the interpreter itself may need."""
    given = [folder for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]
    kept = [folder for folder in given if os.path.normpath(folder) == os.path.join(sys.base_prefix, "lib")]
    if kept != given:
        os.environ["LD_LIBRARY_PATH"] = ":".join(kept)
        os.execv(sys.executable, [sys.executable, "-I", *sys.argv])


def is_about_driver(error: BaseException) -> bool:
    """Packages often catch the loader's error and raise one of their own."""
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    if isinstance(error, ModuleNotFoundError):
        return False
    return bool(NO_DRIVER.search(str(error))) or (cause is not None and is_about_driver(cause))


def attempt(modules: list) -> object:
    try:
        for name in modules:
            importlib.import_module(name)
    except BaseException as error:
        return error
    return None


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


def loaded_from(library: str) -> object:
    import ctypes

    class LinkMap(ctypes.Structure):
        _fields_ = (("address", ctypes.c_void_p), ("name", ctypes.c_char_p))

    try:
        handle = ctypes.CDLL(library, os.RTLD_NOLOAD)._handle
    except OSError:
        return None
    found = ctypes.POINTER(LinkMap)()
    ctypes.CDLL(None).dlinfo(ctypes.c_void_p(handle), RTLD_DI_LINKMAP, ctypes.byref(found))
    return os.path.realpath(os.fsdecode(found.contents.name))


def check(modules: list, libraries: list) -> dict:
    error = attempt(modules)
    lacks_driver = error is not None and is_about_driver(error)
    if lacks_driver:
        stand_in_for_driver_modules()
        error = attempt(modules)
        # A mock in place of an extension can cause any error, so only a package that is not installed counts.
        if not isinstance(error, ModuleNotFoundError) or (error.name or "").partition(".")[0] in sys.modules:
            error = None
    home = os.path.realpath(sys.prefix) + os.sep
    places = {library: loaded_from(library) for library in libraries} if sys.platform == "linux" else {}
    return {
        "error": error and "".join(traceback.format_exception(type(error), error, error.__traceback__)),
        "summary": "%s: %s" % (type(error).__name__, str(error).strip().partition("\n")[0]) if error else "",
        "lacksDriver": lacks_driver,
        "borrowed": {library: path for library, path in places.items() if path and not path.startswith(home)},
    }


def main(question_file: str, outcome_file: str) -> None:
    drop_library_path()
    with open(question_file, encoding="utf-8") as file:
        outcome = check(**json.load(file))
    with open(outcome_file, "w") as file:
        json.dump(outcome, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
