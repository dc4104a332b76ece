"""Gives a job its own copy of each installed file, and keeps the copies that the job did not touch for a later job.

A job must not share a file with the machine's cache, since it could edit that file for every other job. But to copy
torch is to write 4.5 GB. So a copy is used again. It is a *spare* while it waits in the cache, and a job takes it by
moving it, so that no two jobs ever hold the same one.

Bytecode has spares too, for the modules that an earlier job imported. We compile it here, and never keep a job's own.

As a program, this gives back the copies that a job's *ledger* lists. Run it once the job's processes have ended.
"""

import contextlib
import json
import os
import sys

# The request by which Linux clones a file on a disk such as XFS, without writing its data again.
FICLONE = 0x40049409


def state_of(path: str) -> list:
    """Any edit changes the last of these, which a program cannot set back."""
    stat = os.lstat(path)
    return [stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]


def size_of(path: str) -> int:
    """-1 if there is no such file."""
    try:
        return os.lstat(path).st_size
    except OSError:
        return -1


def newly_linked(folder: str, since: int) -> object:
    for entry in os.scandir(folder):
        if entry.is_dir(follow_symlinks=False):
            yield from newly_linked(entry.path, since)
        elif entry.is_file(follow_symlinks=False) and entry.stat().st_nlink > 1 and entry.stat().st_ctime_ns >= since:
            yield entry.path, entry.stat()


def move(source: str, target: str) -> bool:
    """False if another job was quicker."""
    with contextlib.suppress(OSError):
        os.rename(source, target)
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
    """Gives a row of the ledger. An empty spare says that a job has imported the module."""
    from importlib.util import MAGIC_NUMBER

    folder, _, name = source.rpartition("/")
    path = "{}/__pycache__/{}.{}.pyc".format(folder, name[:-3], sys.implementation.cache_tag)
    spare = spare_of_source + "-" + MAGIC_NUMBER.hex()
    size = size_of(spare)
    if size > 0:
        os.makedirs(folder + "/__pycache__", exist_ok=True)
    is_provided = move(spare, path) if size > 0 else size == 0 and compile_quietly(source, path)
    return [path, state_of(path) if is_provided else None, spare]


class Unsharing:
    """Ends by replacing each hard link that was made in `folder` in the meantime with a spare or a new copy."""

    def __init__(self, folder: str, spares: str, ledger: str) -> None:
        self.folder, self.spares, self.ledger = folder, spares, ledger

    def __enter__(self) -> None:
        open(self.ledger, "a").close()
        os.utime(self.ledger)
        self.began = os.stat(self.ledger).st_ctime_ns

    def __exit__(self, *_: object) -> None:
        try:
            self.unshare()
        except OSError as error:
            # pip must not take over, since it would find the packages installed.
            sys.exit("The packages could not be copied into the job's environment: {}".format(error))

    def unshare(self) -> None:
        files = [(path, stat, self.spare_of(stat)) for path, stat in newly_linked(self.folder, self.began)]
        # A power cut can leave a spare short.
        lacking = [
            (path, stat) for path, stat, spare in files if size_of(spare) != stat.st_size or not move(spare, path)
        ]
        if lacking:
            from concurrent.futures import ThreadPoolExecutor

            lacking.sort(key=lambda file: -file[1].st_size)
            with ThreadPoolExecutor() as pool:
                copies = [pool.submit(copy_in_place, *file) for file in lacking]
            for copy in copies:
                copy.result()
        # As after pip, the files are newer than whatever make or ninja has built from an earlier version of them.
        for path, _, _ in files:
            os.utime(path, ns=(self.began - 1, self.began - 1))
        rows = [[path, state_of(path), spare] for path, _, spare in files]
        rows += [provide_bytecode(path, spare) for path, _, spare in files if path.endswith(".py")]
        os.makedirs(self.spares, exist_ok=True)
        with open(self.ledger, "a") as ledger:
            print(json.dumps(rows), file=ledger)

    def spare_of(self, original: os.stat_result) -> str:
        return "{0}/{1.st_ino}-{1.st_mtime_ns}-{1.st_size}-{1.st_mode:o}".format(self.spares, original)


def give_back(path: str, state: object, spare: str) -> None:
    """A row with no state is for bytecode that the job was not given."""
    if state is None and os.path.exists(path):
        open(spare, "x").close()
    elif state is not None and state_of(path) == state:
        os.rename(path, spare)


if __name__ == "__main__":
    with open(sys.argv[1]) as lines:
        for row in (row for line in lines for row in json.loads(line)):
            with contextlib.suppress(OSError):
                give_back(*row)
