"""Gives a job its own copy of each installed file, and keeps the copies that the job did not touch for a later job.

A job must not share a file with the machine's cache, since it could edit that file for every other job. But to copy
torch is to write 4.5 GB. So a copy is used again. It is a *spare* while it waits in the cache, and a job takes it by
moving it, so that no two jobs ever hold the same one.

Bytecode has spares too, for the modules that an earlier job imported. We compile it here, and never keep a job's own.

A job's *ledger* lists the copies that it holds. `environments/spares.ts` gives them back when the job has ended.
"""

import contextlib
import itertools
import json
import os
import sys
from importlib.util import MAGIC_NUMBER

# The request by which Linux clones a file on a disk such as XFS, without writing its data again.
FICLONE = 0x40049409


def state_of(path: str) -> str:
    """Any edit changes the ctime, which a program cannot set back."""
    stat = os.lstat(path)
    return "{0.st_ino} {0.st_size} {0.st_mtime_ns} {0.st_ctime_ns}".format(stat)


def size_of(path: str) -> int:
    """-1 if there is no such file."""
    try:
        return os.lstat(path).st_size
    except OSError:
        return -1


def files_since(folder: str, time: int) -> object:
    for entry in os.scandir(folder):
        if entry.is_dir(follow_symlinks=False):
            yield from files_since(entry.path, time)
        elif entry.is_file(follow_symlinks=False) and entry.stat().st_ctime_ns >= time:
            yield entry.path, entry.stat()


def take(path: str, size: int, spare: str) -> bool:
    """False if another job has the spare, or if a power cut has left it short."""
    with contextlib.suppress(OSError):
        if size_of(spare) == size:
            os.rename(spare, path)
            return True
    return False


def copy_in_place(path: str, original: os.stat_result) -> None:
    """The link goes first, so that it is gone even if the disk is full."""
    import fcntl
    import shutil

    with open(path, "rb") as source:
        os.unlink(path)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, original.st_mode), "wb") as target:
            if sys.platform != "linux":
                return shutil.copyfileobj(source, target)
            try:
                fcntl.ioctl(target, FICLONE, source.fileno())
            except OSError:
                while os.sendfile(target.fileno(), source.fileno(), None, 1 << 30):
                    pass


def compile_quietly(source: str, bytecode: str) -> bool:
    """A module that warns is left to the job, which then sees the same warning on every machine."""
    import py_compile
    import warnings

    with warnings.catch_warnings(), contextlib.suppress(py_compile.PyCompileError):
        warnings.simplefilter("error")
        # Python checks such bytecode against the content of its source.
        mode = py_compile.PycInvalidationMode.CHECKED_HASH
        return bool(py_compile.compile(source, bytecode, doraise=True, optimize=0, invalidation_mode=mode))
    return False


def provide_bytecode(source: str, spare_of_source: str) -> list:
    """Gives a row of the ledger.

    Once a job has imported a module, the store has a *mark* for it: a file that is as long as its spare bytecode.
    """
    folder, _, name = source.rpartition("/")
    path = "{}/__pycache__/{}.{}.pyc".format(folder, name[:-3], sys.implementation.cache_tag)
    mark = spare_of_source + "-" + MAGIC_NUMBER.hex()
    size, spare = size_of(mark), mark + ".pyc"
    if size < 0:
        return [path, None, mark]
    os.makedirs(folder + "/__pycache__", exist_ok=True)
    if not (size and take(path, size, spare)):
        if not compile_quietly(source, path):
            return [path, None, mark]
        with contextlib.suppress(OSError):
            os.truncate(mark, size_of(path))
    return [path, state_of(path), spare]


class Spares:
    """For one install into the environment `folder`. `store` is where spares wait."""

    def __init__(self, folder: str, store: str, ledger: str) -> None:
        self.folder, self.store, self.ledger = folder, store, ledger
        # The path, the size and the spare of each file that the job now holds.
        self.held = []
        os.makedirs(store, exist_ok=True)
        open(ledger, "a").close()
        os.utime(ledger)
        self.began = os.stat(ledger).st_ctime_ns

    def unshare(self) -> None:
        """Replaces each new hard link with a spare or with a new copy."""
        files = [
            (path, stat, self.spare_of(stat))
            for path, stat in files_since(self.folder, self.began)
            if stat.st_nlink > 1
        ]
        lacking = [(path, stat) for path, stat, spare in files if not take(path, stat.st_size, spare)]
        if lacking:
            from concurrent.futures import ThreadPoolExecutor

            lacking.sort(key=lambda file: -file[1].st_size)
            with ThreadPoolExecutor() as pool:
                copies = [pool.submit(copy_in_place, *file) for file in lacking]
            for copy in copies:
                copy.result()
        self.hold([(path, stat.st_size, spare) for path, stat, spare in files])

    def describe(self) -> str:
        """Gives what `repeat` needs. The files that the installer wrote itself become spares too."""
        held = {path for path, _, _ in self.held}
        written = [
            (path, stat)
            for path, stat in files_since(self.folder, self.began)
            if path not in held and "/__pycache__/" not in path
        ]
        self.hold([(path, stat.st_size, self.spare_of(stat)) for path, stat in written])
        return json.dumps([[folder for folder, _, _ in os.walk(self.folder)], self.held])

    def repeat(self, description: str) -> bool:
        """Makes the same install again from spares alone. It does nothing unless all of them are there."""
        folders, files = json.loads(description)
        folders = [folder for folder in folders if not os.path.isdir(folder)]
        for folder in folders:
            os.mkdir(folder)
        taken = list(itertools.takewhile(lambda file: take(*file), files))
        if len(taken) == len(files):
            self.hold(files)
            return True
        for path, _, spare in taken:
            os.rename(path, spare)
        for folder in reversed(folders):
            os.rmdir(folder)
        return False

    def hold(self, files: list) -> None:
        # As after pip, the files are newer than whatever make or ninja has built from an earlier version of them.
        # The time lies just before the clock's present tick, so that even an edit within that tick changes it.
        for path, _, _ in files:
            os.utime(path, ns=(self.began - 1, self.began - 1))
        rows = [[path, state_of(path), spare] for path, _, spare in files]
        rows += [provide_bytecode(path, spare) for path, _, spare in files if path.endswith(".py")]
        with open(self.ledger, "a") as ledger:
            print(json.dumps(rows), file=ledger)
        self.held += files

    def spare_of(self, original: os.stat_result) -> str:
        return "{0}/{1.st_ino}-{1.st_mtime_ns}-{1.st_size}-{1.st_mode:o}".format(self.store, original)
