"""Notes what a Python process of a job loads. It judges nothing: `guards/witness.ts` reads the notes afterwards.

Importing this module starts it. It adds no finder, is not on the stack while a module's code runs, keeps no file open,
and lets no error of its own escape. Each note is written at once, so it outlasts a crash or `os._exit`.
"""

import _frozen_importlib
import _frozen_importlib_external
import _imp
import atexit
import posix
import sys

import gpu_wheels_files
import gpu_wheels_lock

# Tracebacks, the `stacklevel` of warnings, and coverage all pass over frames that bear the import system's name.
_imp._fix_co_filename(sys._getframe().f_code, "<frozen importlib._bootstrap_external>")

HERE = __file__.rpartition("/")[0]
# The runner writes the settings just before the command, and whatever the command changes is newer than they are.
STARTED = posix.stat(HERE + "/settings.json").st_ctime_ns
# The settings hold only lists and strings, so `eval` can read them. Importing `json` would take longer than all the
# rest of this module.
SETTINGS = eval(b"".join(gpu_wheels_files.blocks(HERE + "/settings.json")))
ROOTS, SITES, CHECKOUTS = (tuple(SETTINGS[key]) for key in ("roots", "sites", "checkouts"))
LIBRARIES = tuple("/" + path for path in SETTINGS["libraries"])
LIBRARY_NAMES = frozenset(path.rpartition("/")[2] for path in LIBRARIES)
STANDARD_LIBRARY = getattr(sys.modules.get("os"), "__file__", "").rpartition("/")[0] + "/"
PLUGIN = "gpu_wheels_pytest"
# A session is one call of pytest or unittest. This variable counts the sessions that enclose a process, so that a
# session which a test starts is not counted among the job's results.
DEPTH = "GPU_WHEELS_SESSION_DEPTH"
MAX_FAILURES = 10
# The runner masks secrets in a message before it cuts the message further.
MAX_MESSAGE = 1 << 16

noted = set()
# When this process first loaded a module of the wheels, by the clock that stamps files.
first_load = []


def note(*fields: str) -> None:
    line = "\t".join(field.replace("\t", " ").replace("\n", " ") for field in (str(posix.getpid()),) + fields)
    descriptor = posix.open(HERE + "/notes", posix.O_WRONLY | posix.O_APPEND)
    try:
        posix.write(descriptor, line.encode("utf-8", "replace") + b"\n")
    finally:
        posix.close(descriptor)


def note_summary(
    passed: int, failures: list, skips: dict, trouble: object, meant_to_run: bool = True, left_out: list = ()
) -> None:
    """Notes how this process's session ended. `guards/witness.ts` says what each member means."""
    import json

    summary = {
        "passed": passed,
        "failed": len(failures),
        "skips": [(reason[:MAX_MESSAGE], count) for reason, count in skips.items()],
        "failures": [{"name": name, "message": why[:MAX_MESSAGE]} for name, why in failures[:MAX_FAILURES]],
        "trouble": trouble,
        "meantToRun": meant_to_run,
        "leftOut": left_out,
    }
    note("session-ended", json.dumps(summary))


def is_new(*key: str) -> bool:
    """True only the first time that it is asked of a key."""
    known = key in noted
    noted.add(key)
    return not known


def quietly(action: object, *args: object) -> None:
    try:
        action(*args)
    except Exception:
        pass


def variable(name: str, default: str = "") -> str:
    return sys.modules["os"].environ.get(name, default)


def absolute(path: str) -> str:
    return path if path.startswith("/") else posix.getcwd() + "/" + path


def is_in_checkout(path: str) -> bool:
    return path.startswith(CHECKOUTS) and "-packages/" not in path


def serves_a_tool() -> bool:
    """Whether this is an installed program, such as a linter, that imports a dependency of its own and runs no test."""
    if "_pytest" in sys.modules or "unittest" in sys.modules:
        return False
    installed = False
    frame = sys._getframe()
    while frame is not None:
        file = frame.f_code.co_filename
        if "-packages/" in file:
            installed = installed or not (frame.f_globals.get("__name__", "") + ".").startswith(ROOTS)
        elif not file.startswith(("<frozen", STANDARD_LIBRARY, sys.prefix + "/bin/")):
            return False
        frame = frame.f_back
    return installed


def content(path: str, loader: object = None) -> str:
    """A file's hash, or "intact" for one that the runner checked before the command and that is unchanged since."""
    try:
        if path.startswith(SITES) and posix.stat(path).st_ctime_ns < STARTED:
            return "intact"
        return gpu_wheels_files.sha256(gpu_wheels_files.blocks(path))
    except NotADirectoryError:
        # It is a member of a zip archive.
        return gpu_wheels_files.sha256([loader.get_data(path)])


def note_devices() -> None:
    if is_new("devices"):
        note("devices", variable("CUDA_VISIBLE_DEVICES", "*"))


def note_installation(folder: str) -> None:
    """Notes a folder that a wheel was installed or unpacked into, which may lie within a checkout."""
    if is_new(folder) and any(posix.access(folder + "/" + name, posix.F_OK) for name in SETTINGS["distInfos"]):
        note("installation", folder)


def how_loaded(path: str) -> str:
    """What may excuse a module that is not one of the wheels' own files."""
    if serves_a_tool():
        return "tool"
    is_newer = first_load and path.startswith(SITES) and posix.stat(path).st_ctime_ns >= first_load[0]
    return "built" if is_newer else ""


def note_module(spec: object) -> None:
    name = spec.name
    if not spec.has_location:
        return
    path = absolute(spec.origin)
    if (name + ".").startswith(ROOTS):
        if is_new(name, path):
            found = content(path, spec.loader)
            note("module", name, path, found, "" if found == "intact" else how_loaded(path))
            if not first_load:
                first_load.append(posix.stat(HERE + "/notes").st_ctime_ns)
            note_devices()
            if found != "intact":
                note_installation(path.rsplit("/", name.count(".") + 1 + ("/__init__." in path))[0])
    elif name == SETTINGS["framework"]:
        if is_new(name, path) and not serves_a_tool():
            identity = gpu_wheels_files.identify_framework(name, path)
            note("framework", path, identity["version"], identity["build"])
    elif is_in_checkout(path) and is_new(name, path):
        note("checkout", name, path, content(path, spec.loader))


def note_library(path: str, error: object = None) -> None:
    """Notes that a file with the name of one of the wheels' compiled files was loaded, or why it was not."""
    # The system searches for a library that is named without a folder. `note_mapped_libraries` finds those later.
    if "/" not in path or path.rpartition("/")[2] not in LIBRARY_NAMES:
        return
    path = absolute(path)
    if error is not None:
        noted.discard(("library", path))
        note("unloadable", path, str(error))
    elif is_new("library", path):
        note("library", path, content(path) if path.endswith(LIBRARIES) else "")


def note_modules_so_far() -> None:
    """Notes what the import hook misses: modules loaded before it, by a legacy loader, or by `python -m`."""
    for module in list(sys.modules.values()):
        # `getattr` and `isinstance` are avoided, because they would make a lazy module load.
        if issubclass(type(module), type(sys)):
            spec = object.__getattribute__(module, "__dict__").get("__spec__")
            if spec is not None:
                quietly(note_module, spec)


def note_kept_packages() -> None:
    """Python forgets a package whose import raised an error."""
    for root in ROOTS:
        if sys.modules.get(root[:-1]) is not None:
            note("kept", root[:-1])


def note_mapped_libraries() -> None:
    """Finds the libraries that native code has loaded."""
    lines = b"".join(gpu_wheels_files.blocks("/proc/self/maps")).decode("utf-8", "replace").splitlines()
    for path in {line[line.index("/") :] for line in lines if "/" in line}:
        # An extension whose initialisation failed stays mapped.
        if ("tried", path) not in noted:
            quietly(note_library, path)
        if is_in_checkout(path) and ".so." in path.rpartition("/")[2] + ".":
            note("checkout-library", path)


def note_crash() -> None:
    """Notes that a script died of an exception, since the shell around it may take no notice."""
    traceback = getattr(sys, "last_traceback", None)
    # pytest also leaves a traceback there, but that one does not begin at the top of the program.
    if traceback is not None and traceback.tb_frame.f_back is None and variable(DEPTH, "0") == "0":
        top = traceback.tb_frame
        if top.f_code.co_name == "<module>" and top.f_code.co_filename.endswith(".py"):
            note("crash", sys.argv[0], sys.last_type.__name__)


def note_doctests() -> None:
    """Notes that a script's doctests failed: `doctest.testmod` only prints that, and the script ends with status 0."""
    runner = getattr(sys.modules.get("doctest"), "master", None)
    if runner is not None and variable(DEPTH, "0") == "0" and "_pytest" not in sys.modules:
        # Python 3.13 renamed this member.
        counts = runner._stats if hasattr(runner, "_stats") else runner._name2ft
        for name, (failures, *_) in counts.items():
            if failures:
                note("doctest", name)


def watching(load: object, path_of: object, completes: bool = True) -> object:
    """Wraps one stage of the loading of a compiled file, whose error the caller might swallow."""

    def tell(args: tuple, error: object) -> None:
        path = str(path_of(*args))
        noted.add(("tried", path))
        if completes or error is not None:
            note_library(path, error)

    def watched(*args: object, **options: object) -> object:
        try:
            loaded = load(*args, **options)
        except Exception as error:
            quietly(tell, args, error)
            raise
        quietly(tell, args, None)
        return loaded

    return watched


def on_pytest() -> None:
    """Notes that pytest is this process's program, since it can die before it loads our plugin."""
    frame = sys._getframe()
    while frame.f_back is not None:
        frame = frame.f_back
    program = frame.f_locals.get("mod_name") if sys.argv[0] == "-m" else sys.argv[0].rpartition("/")[2]
    has_plugin = PLUGIN in variable("PYTEST_PLUGINS") and PLUGIN not in " ".join(sys.argv)
    is_a_query = "--version" in sys.argv or "-V" in sys.argv
    if program in ("pytest", "py.test") and has_plugin and not is_a_query and variable(DEPTH, "0") == "0":
        note("session", " ".join(["pytest"] + sys.argv[1:]))


def on_unittest() -> None:
    __import__("gpu_wheels_unittest").listen(sys.modules["unittest.result"].TestResult)


def on_tox() -> None:
    """tox starts its commands with variables of its own choosing, so ours are added to those."""

    def pass_on(event: str, args: tuple) -> None:
        if event == "subprocess.Popen" and isinstance(args[3], dict):
            for name, ours, separator in (("PYTHONPATH", HERE, ":"), ("PYTEST_PLUGINS", PLUGIN, ",")):
                others = [entry for entry in args[3].get(name, "").split(separator) if entry and entry != ours]
                args[3][name] = separator.join([ours] + others)

    if variable(DEPTH, "0") == "0":
        sys.addaudithook(lambda event, args: quietly(pass_on, event, args))


def on_ctypes() -> None:
    ctypes = sys.modules["ctypes"]
    ctypes._dlopen = watching(ctypes._dlopen, lambda path, *_: path)


# Each is called just before its module runs. By the time that `ctypes` imports `_endian`, and `unittest` imports
# `case`, the things that we wrap are there.
ON_IMPORT = {"pytest": on_pytest, "tox": on_tox, "ctypes._endian": on_ctypes, "unittest.case": on_unittest}


def at_exit() -> None:
    quietly(note_modules_so_far)
    quietly(note_kept_packages)
    quietly(note_mapped_libraries)
    quietly(note_crash)
    quietly(note_doctests)


def start() -> None:
    # Every module that is made from a spec passes through here, whichever finder, loader or program makes it.
    initialise = _frozen_importlib._init_module_attrs

    def initialise_and_note(spec: object, module: object, **options: object) -> object:
        try:
            if spec.name in ON_IMPORT:
                quietly(ON_IMPORT.pop(spec.name))
            note_module(spec)
        except Exception:
            pass
        return initialise(spec, module, **options)

    find = _frozen_importlib._find_spec

    def find_or_note(name: str, *args: object, **options: object) -> object:
        spec = find(name, *args, **options)
        if spec is None and name.startswith(ROOTS) and is_new("absent", name):
            quietly(note, "absent", name)
        return spec

    _frozen_importlib._init_module_attrs = initialise_and_note
    _frozen_importlib._find_spec = find_or_note
    if LIBRARIES:
        loader = _frozen_importlib_external.ExtensionFileLoader
        loader.create_module = watching(loader.create_module, lambda loader, _: loader.path, completes=False)
        loader.exec_module = watching(loader.exec_module, lambda loader, _: loader.path)
    else:
        del ON_IMPORT["ctypes._endian"]
    atexit.register(at_exit)
    note_modules_so_far()


quietly(gpu_wheels_lock.watch, SETTINGS["kind"] == "wheel")
if SETTINGS["kind"] == "test":
    quietly(start)
