"""Gives a job its own copy of each installed file, and keeps the copies that the job did not touch for a later job.

A job must not share a file with the machine's cache, since it could edit that file for every other job. But on a disk
that cannot clone files, such as ext4, to copy torch is to write 4.5 GB. So a copy is used again. It is a *spare* while
it waits in the cache, and a job takes it by moving it, so that no two jobs ever hold the same one.

As a program, with a *ledger* of the copies that a job took, this gives them back. Run it once the job has ended.
"""

import json
import os
import sys


def state_of(path: str) -> list:
    """Any edit changes the last of these, which a program cannot set back."""
    stat = os.lstat(path)
    return [stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]


def newly_linked(folder: str, since: int) -> object:
    for entry in os.scandir(folder):
        if entry.is_dir(follow_symlinks=False):
            yield from newly_linked(entry.path, since)
        elif entry.is_file(follow_symlinks=False) and entry.stat().st_nlink > 1 and entry.stat().st_ctime_ns >= since:
            yield entry.path, entry.stat()


def take(spare: str, path: str, original: os.stat_result) -> bool:
    try:
        # A power cut can leave a file short.
        if os.lstat(spare).st_size != original.st_size:
            return False
        os.rename(spare, path)
        return True
    except OSError:
        return False


def copy_in_place(path: str, original: os.stat_result) -> None:
    """The link goes first, so that it is gone even if the disk is full."""
    with open(path, "rb", 0) as source:
        os.unlink(path)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, original.st_mode), "wb", 0) as target:
            if sys.platform == "linux":
                while os.sendfile(target.fileno(), source.fileno(), None, 1 << 30):
                    pass
            else:
                __import__("shutil").copyfileobj(source, target)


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
        lacking = [(path, stat) for path, stat, spare in files if not take(spare, path, stat)]
        if lacking:
            from concurrent.futures import ThreadPoolExecutor

            os.makedirs(self.spares, exist_ok=True)
            with ThreadPoolExecutor() as pool:
                copies = [
                    pool.submit(copy_in_place, *file) for file in sorted(lacking, key=lambda file: -file[1].st_size)
                ]
            for copy in copies:
                copy.result()
        # As after pip, the files are newer than whatever make or ninja has built from an earlier version of them.
        for path, _, _ in files:
            os.utime(path, ns=(self.began - 1, self.began - 1))
        with open(self.ledger, "a") as ledger:
            print(json.dumps([[path, state_of(path), spare] for path, _, spare in files]), file=ledger)

    def spare_of(self, original: os.stat_result) -> str:
        return "{0}/{1.st_ino}-{1.st_mtime_ns}-{1.st_size}-{1.st_mode:o}".format(self.spares, original)


def give_back(ledger: str) -> None:
    with open(ledger) as lines:
        for line in lines:
            for path, state, spare in json.loads(line):
                try:
                    if state_of(path) == state:
                        os.rename(path, spare)
                except OSError:
                    pass


if __name__ == "__main__":
    give_back(sys.argv[1])
