"""Tells which files of some folders were opened, moved, changed or removed since it started.

Its arguments are a canary file and the folders. It prints one line of JSON once it watches, and another for each line
of its input. The line `read-only` says that nothing has written to the folders, which saves a look at every file. It
ends with a reason wherever it may have missed something.
"""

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
                elif not mask & IN_ISDIR:
                    self.touched.add((watch, data[at - length : at].rstrip(b"\0")))

    def used(self, top: bytes, tree: list, since: int, is_read_only: bool) -> list:
        active = {watch for watch, _ in self.touched}
        found = []
        for path, watch, names, line in tree:
            if not self.moved.isdisjoint(line):
                found += [path + name for name in names]
            elif watch in active or not is_read_only:
                folder = top + b"/" + path
                found += [
                    path + name for name in names if (watch, name) in self.touched or changed(folder + name, since)
                ]
        return [path.decode("utf-8", "replace") for path in found]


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
            continue
        question = sys.stdin.buffer.raw.readline()
        if not question:
            return
        if sign not in watcher.touched:
            sys.exit("inotify does not see what the job opens")
        is_read_only = question == b"read-only\n"
        print(json.dumps([watcher.used(top, tree, since, is_read_only) for top, tree in trees]), flush=True)


main(*map(os.fsencode, sys.argv[1:]))
