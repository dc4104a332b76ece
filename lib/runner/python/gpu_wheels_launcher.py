"""Runs a compiler through sccache. Whatever is in doubt, and whatever fails there, is run as the build asked.

launch COMPILER ARGS   as a launcher, which is what CMake and cargo call
sccache COMPILER ARGS  the same, as the sccache on PATH, which Meson finds
named NAME ARGS        in place of the next program of that name on PATH
torch ARGS             in place of the compiler that torch would choose
stop                   ends the server
"""

import contextlib
import fcntl
import glob
import hashlib
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from typing import Callable, Dict, List, Optional

HERE = os.path.dirname(os.path.abspath(__file__))
SOURCE = re.compile(r"[^-].*\.(c|cc|cpp|cxx|cu)$")
KNOWN = re.compile(r"(^|-)(nvcc|cc|c\+\+|gcc|g\+\+|clang|clang\+\+)(-[\d.]+)?$")
# Code for this very machine, flags that lie in a file, tests of features, and nvcc's own calls of the host's compiler.
UNCACHED = re.compile(
    r"=native|^@|^-optf|^--options-file|cmTC_|conftest|meson-private|flag_?check|CompilerId|^-D__CUDA_ARCH_LIST__"
)
# Installed headers have the Python's version in their path, and in an isolated build a random name too.
SITE = re.compile(r"^(-I|-isystem=?|--system-include=|--include-path=)?(/.*?/(?:site|dist)-packages)(/.*|)$")
# Flags about the output and its GPUs, which a preprocessor refuses or obeys to our cost.
HAS_VALUE = re.compile(r"(-o|-MF|-MT|-MQ|--dependency-output|-gencode|--generate-code)$")
NOT_PREPROCESSING = re.compile(r"-(o|c|dc|M.*|-compile|-?gen(code|erate-).*|-dependency-output)$")
WAIT_SECONDS = 600
PROBE_SECONDS = 120


def own(*names: str) -> str:
    return os.path.join(HERE, *names)


def read(path: str) -> str:
    with open(path, errors="surrogateescape") as file:
        return file.read()


def write(path: str, text: str) -> None:
    draft = "{}.{}".format(path, os.getpid())
    with open(draft, "w", errors="surrogateescape") as file:
        file.write(text)
    os.rename(draft, path)


def note(text: str) -> None:
    with open(own("notes"), "a") as file:
        file.write(text + "\n")


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:32]


def once(name: str, make: Callable[[], str]) -> str:
    """What `make` gave the first launcher that asked. The others wait for it."""
    if not os.path.exists(own(name)):
        with open(own(name + ".lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not os.path.exists(own(name)):
                write(own(name), make())
    return read(own(name))


def output_of(*argv: str) -> str:
    try:
        return subprocess.check_output(argv, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL).decode("latin1")
    except (OSError, subprocess.CalledProcessError):
        return ""


def wait_for(is_done: Callable[[], bool], seconds: float) -> None:
    end = time.monotonic() + seconds
    while not is_done() and time.monotonic() < end:
        time.sleep(0.02)


def is_serving() -> bool:
    with socket.socket(socket.AF_UNIX) as client, contextlib.suppress(OSError):
        client.connect(own("s"))
        return True
    return False


def sccache_variables(**more: str) -> Dict[str, str]:
    # Without SCCACHE_DIRECT the preprocessor always runs, so no edit of a header can be missed.
    return dict(os.environ, SCCACHE_SERVER_UDS=own("s"), SCCACHE_DIR=own("entries"), SCCACHE_DIRECT="false", **more)


def numbers(version: str) -> List[int]:
    return [int(part) for part in re.findall(r"\d+", version)[:3]]


def start_server() -> str:
    """Gives the program's path, or nothing. The runner brings the entries, and sccache unless the job has its own."""
    settings = json.loads(read(own("settings.json")))
    program = shutil.which("sccache")
    is_new = program and numbers(output_of(program, "--version")) >= numbers(settings["version"])
    write(own("wanted"), "" if is_new else "{0.sysname} {0.machine}".format(os.uname()))
    wait_for(lambda: os.path.exists(own("ready")) or os.path.exists(own("refused")), WAIT_SECONDS)
    if not os.path.exists(own("ready")):
        return ""
    program = os.path.abspath(program) if is_new else own("sccache")
    variables = sccache_variables(
        SCCACHE_START_SERVER="1",
        SCCACHE_NO_DAEMON="1",
        SCCACHE_IDLE_TIMEOUT=str(settings["timeoutSeconds"]),
        SCCACHE_CONF=own("no-configuration"),
        SCCACHE_CACHE_ZSTD_LEVEL=settings.get("level", "3"),
        SCCACHE_LOG="sccache::compiler::compiler=debug",
        MAKEFLAGS="",
        CARGO_MAKEFLAGS="",
    )
    with open(own("log"), "w") as log, contextlib.suppress(OSError):
        quiet = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        server = subprocess.Popen([program], cwd=HERE, env=variables, start_new_session=True, **quiet)
        wait_for(lambda: is_serving() or server.poll() is not None, 10)
    if is_serving():
        return program
    note("Built without the compiler cache, because sccache does not run here. It needs glibc 2.17 and libgcc.")
    return ""


def steady(argument: str) -> str:
    """The same file by a path that every Python and every run has. Macros keep their values."""
    match = SITE.match(argument)
    if not match or not os.path.isdir(match.group(2)) or "/.." in match.group(3):
        return argument
    flag, site, rest = match.groups("")
    kind = "build" if re.search(r"build-env-|/builds-v\d", site) else "env"
    for number in range(100):
        link = own(kind + str(number))
        with contextlib.suppress(FileExistsError):
            os.symlink(site, link)
        if os.readlink(link) == site:
            return flag + link + rest
    return argument


def unfolded(argv: List[str]) -> List[str]:
    """CMake gives nvcc its folders of headers in a file."""
    while "--options-file" in argv[:-1]:
        at = argv.index("--options-file")
        argv = argv[:at] + shlex.split(read(argv[at + 1])) + argv[at + 2 :]
    return argv


def fingerprint(compiler: str, is_nvcc: bool) -> str:
    """Of the parts of a toolchain that sccache does not look at."""
    real = os.path.realpath(compiler)

    def make() -> str:
        driver = "gcc" if is_nvcc else compiler
        top = os.path.dirname(os.path.dirname(real))
        paths = glob.glob(os.path.join(glob.escape(top), "nvvm", "libdevice", "*")) if is_nvcc else []
        parts = [hashlib.sha256(read(path).encode(errors="surrogateescape")).hexdigest() for path in sorted(paths)]
        backends = [output_of(driver, "-print-prog-name=" + name).strip() for name in ("cc1", "cc1plus")]
        sizes = [os.path.getsize(path) for path in backends if os.path.isfile(path)]
        return digest(parts, sizes, output_of(compiler, "--version"), output_of("as", "--version"))

    return once("toolchain-" + digest(compiler, real, os.path.getmtime(real)), make)


def passes_probe(cached: Callable[..., subprocess.CompletedProcess], argv: List[str], source: str) -> bool:
    """Whether sccache can compile a small kernel with this toolkit and these flags, before it has a large one."""
    targets = [word for word in argv if re.search(r"(sm|compute|lto)_\d|-arch|-rdc|^-dc$", word)]
    key = digest(argv[0], targets)

    def make() -> str:
        stem = own(key, "gpu_wheels_probe")
        os.makedirs(own(key), exist_ok=True)
        write(stem + ".cu", "__global__ void probe(int *p);\n__global__ void probe(int *p) { *p = 1; }\n")
        outputs = {"-o": stem + ".o", "-MF": stem + ".d", "--dependency-output": stem + ".d"}
        words = [outputs.get(before, word) for before, word in zip([""] + argv, argv)]
        words = [stem + ".cu" if word == source else word for word in words]
        with contextlib.suppress(subprocess.TimeoutExpired):
            if cached(words if "-o" in words else words + ["-o", stem + ".o"], PROBE_SECONDS).returncode == 0:
                return "passed"
        note("Some kernels were compiled without the cache, because sccache failed with their toolkit and flags.")
        return ""

    return once("probe-" + key, make) == "passed"


def take_slot() -> None:
    """Holds nvcc to MAX_JOBS processes, also under a build system that does not read it."""
    limit = os.environ.get("MAX_JOBS", "")
    while limit.isdigit() and int(limit) > 0:
        for number in range(int(limit)):
            slot = os.open(own("slot-{}".format(number)), os.O_CREAT | os.O_WRONLY)
            try:
                fcntl.flock(slot, fcntl.LOCK_EX | fcntl.LOCK_NB)
                os.set_inheritable(slot, True)
                return
            except BlockingIOError:
                os.close(slot)
        time.sleep(0.1)


def is_dependency_crate(argv: List[str]) -> bool:
    """A macro may read files that sccache never hears of, so only a registry's crates, which never change, count."""
    is_library = any(word in ("lib", "rlib") for word in argv)
    return is_library and "/registry/src/" in os.environ.get("CARGO_MANIFEST_DIR", "")


def may_embed(argv: List[str], source: str) -> bool:
    """The assembler reads the file that `.incbin` names, and no hash holds it. A header's macro may hide the word."""
    if "incbin" in read(source).lower():
        return True
    if not json.loads(read(own("settings.json")))["embeds"]:
        return False
    words = [
        word
        for before, word in zip([""] + argv, argv)
        if not NOT_PREPROCESSING.match(word) and not HAS_VALUE.match(before)
    ]
    text = output_of(*words, "-E")
    return not text or bool(re.search(r"\.incbin\b", text, re.IGNORECASE))


def compile_cached(argv: List[str]) -> bool:
    """Whether sccache has done it."""
    name = os.path.basename(argv[0])
    is_nvcc = name == "nvcc"
    argv = unfolded(argv) if is_nvcc else argv
    sources = [word for word in argv[1:] if SOURCE.match(word)]
    compiles = KNOWN.search(name) and len(sources) == 1 and {"-c", "-dc", "--compile"}.intersection(argv)
    flags = [os.environ.get(variable, "") for variable in ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")]
    if not (compiles or (name == "rustc" and is_dependency_crate(argv))):
        return False
    if any(UNCACHED.search(word) or word == "native" for word in argv[1:] + flags):
        return False
    if compiles and may_embed(argv, sources[0]):
        return False
    program = once("server", start_server)
    if is_nvcc:
        take_slot()
    if not program or not is_serving():
        return False
    more = {}
    if compiles:
        argv = [shutil.which(argv[0]) or argv[0]] + argv[1:]
        more["SCCACHE_C_CUSTOM_CACHE_BUSTER"] = fingerprint(argv[0], is_nvcc)
        argv = [word if word == sources[0] else steady(word) for word in argv]

    def cached(words: List[str], seconds: Optional[int] = None) -> subprocess.CompletedProcess:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.run([program] + words, env=sccache_variables(**more), timeout=seconds, **pipes)

    if is_nvcc and not passes_probe(cached, argv, sources[0]):
        return False
    done = cached(argv)
    if done.returncode != 0:
        return False
    sys.stdout.buffer.write(done.stdout)
    sys.stderr.buffer.write(done.stderr)
    return True


def compiler_of_torch(arguments: List[str]) -> str:
    """torch names its toolkit's headers. Among several, or with none, its rule for choosing a toolkit decides."""
    is_hip = any("__HIP_PLATFORM" in word for word in arguments)
    name, first, second = ("hipcc", "ROCM_HOME", "ROCM_PATH") if is_hip else ("nvcc", "CUDA_HOME", "CUDA_PATH")
    on_path = os.path.dirname(os.path.dirname(shutil.which(name) or ""))
    home = os.environ.get(first) or os.environ.get(second) or on_path or ("/opt/rocm" if is_hip else "/usr/local/cuda")
    named = [os.path.dirname(word[2:]) for word in arguments if word.startswith("-I") and word.endswith("/include")]
    named = [folder for folder in named if os.path.isfile(os.path.join(folder, "bin", name))]
    return os.path.join(named[-1] if named and os.path.normpath(home) not in named else home, "bin", name)


def answer_as_sccache(arguments: List[str]) -> None:
    """For a build that asks the sccache on PATH for its version or its figures, or to start or stop."""
    if arguments[:1] in (["--version"], ["-V"]):
        print("sccache " + json.loads(read(own("settings.json")))["version"])
    elif arguments[:1] in (["--show-stats"], ["-s"]) and is_serving():
        subprocess.call([read(own("server"))] + arguments, env=sccache_variables())


def main(mode: str, *arguments: str) -> int:
    argv = list(arguments)
    if mode == "stop":
        return subprocess.call([read(own("server")), "--stop-server"], env=sccache_variables()) if is_serving() else 0
    if mode == "torch":
        argv.insert(0, compiler_of_torch(argv))
    asked = argv and shutil.which(argv[0])
    # A compiler that is one of our own scripts comes back here, and sccache must not be asked twice.
    if mode == "named" or not (asked and os.path.realpath(asked).startswith(HERE + "/")):
        path = os.environ.get("PATH", os.defpath).split(os.pathsep)
        os.environ["PATH"] = os.pathsep.join(folder for folder in path if not folder.startswith(HERE + "/"))
        is_jobs_own = any(name.startswith("SCCACHE_") for name in os.environ)
        if mode == "sccache" and is_jobs_own and shutil.which("sccache"):
            argv.insert(0, "sccache")
        elif not argv or argv[0].startswith("-"):
            answer_as_sccache(argv)
            return 0
        elif not is_jobs_own:
            with contextlib.suppress(OSError, ValueError):
                if compile_cached(argv):
                    return 0
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        return os.execvp(argv[0], argv)
    except OSError as error:
        print("{}: {}".format(argv[0], error.strerror), file=sys.stderr)
        return 127


sys.exit(main(*sys.argv[1:]))
