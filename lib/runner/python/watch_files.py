"""Tells which files of some folders were opened, moved, changed or removed since it started.

Its arguments are a canary file and the folders. Its first line of input is `null`, or for a folder that will only be
read, a JSON list of all the folders in it, which saves a look at each file. It prints one line of JSON once it
watches, and another for each further line of input. It ends with a reason wherever it may have missed something.
"""

import collections
import ctypes
import json
import os
import select
import struct
import sys
import time

IN_OPEN, IN_MOVED_FROM, IN_MOVE_SELF, IN_UNMOUNT, IN_Q_OVERFLOW = 0x20, 0x40, 0x800, 0x2000, 0x4000
IN_ONLYDIR, IN_DONT_FOLLOW, IN_ISDIR = 0x1000000, 0x2000000, 0x40000000
MASK = IN_OPEN | IN_MOVED_FROM | IN_MOVE_SELF | IN_ONLYDIR | IN_DONT_FOLLOW
EVENT = struct.Struct("iIII")
# The kernel queues 16,384 events, which no job makes in this time. To wake for each of them would slow the job.
PAUSE_SECONDS = 0.005


class Watcher:
    def __init__(self) -> None:
        self.libc = ctypes.CDLL(None, use_errno=True)
        if not hasattr(self.libc, "inotify_init1"):
            sys.exit("this system has no inotify")
        self.events = self.checked(self.libc.inotify_init1(os.O_NONBLOCK), "max_user_instances")
        self.touched = collections.defaultdict(set)
        self.moved = set()

    @staticmethod
    def checked(result: int, limit: str) -> int:
        if result < 0:
            sys.exit(f"inotify refused ({os.strerror(ctypes.get_errno())}), perhaps because of fs.inotify.{limit}")
        return result

    def watch(self, folder: bytes) -> int:
        return self.checked(self.libc.inotify_add_watch(self.events, folder, MASK), "max_user_watches")

    def watch_tree(self, top: bytes) -> list:
        """Each folder's path from the top, its watch, its files, and the watches of itself and the folders above it."""
        tree = []
        pending = [(b"", ())]
        while pending:
            path, above = pending.pop()
            entries = list(os.scandir(top + b"/" + path))
            watch = self.watch(top + b"/" + path)
            # To list a folder makes an event, and a large tree has more folders than the queue has room.
            self.drain()
            line = (*above, watch)
            tree.append((path, watch, [entry.name for entry in entries if entry.is_file(follow_symlinks=False)], line))
            pending += [(path + entry.name + b"/", line) for entry in entries if entry.is_dir(follow_symlinks=False)]
        return tree

    def watch_known(self, top: bytes, folders: list) -> list:
        """As `watch_tree`, but the files are not listed."""
        paths = [b"" if folder == "." else folder.encode() + b"/" for folder in folders]
        return [(path, self.watch(top + b"/" + path), None, ()) for path in paths]

    def drain(self) -> None:
        while True:
            try:
                data = os.read(self.events, 1 << 18)
            except BlockingIOError:
                return
            at = 0
            while at < len(data):
                watch, mask, _, length = EVENT.unpack_from(data, at)
                at += EVENT.size + length
                if mask & (IN_Q_OVERFLOW | IN_UNMOUNT):
                    sys.exit("inotify lost some events")
                if mask & IN_MOVE_SELF:
                    self.moved.add(watch)
                elif not mask & IN_ISDIR:
                    self.touched[watch].add(data[at - length : at].rstrip(b"\0"))

    def used(self, top: bytes, tree: list, since: int) -> list:
        found = []
        for path, watch, names, line in tree:
            touched, folder = self.touched[watch], top + b"/" + path
            if names is None:
                names = touched
            elif self.moved.isdisjoint(line):
                names = [name for name in names if name in touched or changed(folder + name, since)]
            found += [(path + name).decode("utf-8", "replace") for name in names]
        return found


def changed(path: bytes, since: int) -> bool:
    """A read through a hard link in another folder makes no event here, but making the link changes the ctime."""
    try:
        status = os.lstat(path)
    except OSError:
        return True
    return status.st_ctime_ns >= since or status.st_nlink > 1


def next_tick(canary: bytes) -> int:
    """A time on the disk's own clock, after the canary was written. If that clock is coarse, more files count."""
    written = os.stat(canary).st_ctime_ns
    for _ in range(20):
        os.utime(canary)
        if os.stat(canary).st_ctime_ns > written:
            break
        time.sleep(0.002)
    return os.stat(canary).st_ctime_ns


def main(canary: bytes, *tops: bytes) -> None:
    watcher = Watcher()
    known = json.loads(sys.stdin.buffer.readline())
    trees = [(top, watcher.watch_known(top, known) if known else watcher.watch_tree(top)) for top in tops]
    since = next_tick(canary)
    canary_watch = watcher.watch(os.path.dirname(canary))
    print("[]", flush=True)
    while True:
        asked = 0 in select.select([0, watcher.events], [], [])[0]
        watcher.drain()
        if not asked:
            time.sleep(PAUSE_SECONDS)
        elif not os.read(0, 1):
            return
        elif os.path.basename(canary) not in watcher.touched[canary_watch]:
            sys.exit("inotify does not see what the job opens")
        else:
            print(json.dumps([watcher.used(top, tree, since) for top, tree in trees]), flush=True)


main(*map(os.fsencode, sys.argv[1:]))
