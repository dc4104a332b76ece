"""Tells which files of some folders were opened, moved, changed or removed since it started.

Its arguments are a canary file and the folders. It prints one line of JSON once it watches, and another for each line
of its input. It ends with a reason wherever it may have missed something.
"""

import ctypes
import json
import os
import select
import struct
import sys
import time

IN_OPEN, IN_MOVED_FROM, IN_MOVE_SELF, IN_UNMOUNT, IN_Q_OVERFLOW = 0x20, 0x40, 0x800, 0x2000, 0x4000
IN_ONLYDIR, IN_DONT_FOLLOW = 0x1000000, 0x2000000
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
        self.touched = set()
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
                else:
                    self.touched.add((watch, data[at - length : at].rstrip(b"\0")))

    def used(self, top: bytes, tree: list, since: int) -> list:
        return [
            (path + name).decode("utf-8", "replace")
            for path, watch, names, line in tree
            for name in names
            if (watch, name) in self.touched
            or not self.moved.isdisjoint(line)
            or changed(top + b"/" + path + name, since)
        ]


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
    trees = [(top, watcher.watch_tree(top)) for top in tops]
    since = next_tick(canary)
    sign = (watcher.watch(os.path.dirname(canary)), os.path.basename(canary))
    print("[]", flush=True)
    while True:
        asked = 0 in select.select([0, watcher.events], [], [])[0]
        watcher.drain()
        if not asked:
            time.sleep(PAUSE_SECONDS)
        elif not os.read(0, 1):
            return
        elif sign not in watcher.touched:
            sys.exit("inotify does not see what the job opens")
        else:
            print(json.dumps([watcher.used(top, tree, since) for top, tree in trees]), flush=True)


main(*map(os.fsencode, sys.argv[1:]))
