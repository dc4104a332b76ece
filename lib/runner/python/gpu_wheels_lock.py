"""Lists the distributions of a Python environment. `lock/inventory.ts` reads the lists.

As a program, it prints those of its own Python, and leaves a list for each other environment under the folders that it
is given. In a process of a job's command, `watch` leaves a list for each environment that the process used, since a
build's or tox's may be gone when the command ends.
"""

import atexit
import os
import sys

HERE = __file__.rpartition("/")[0]
METADATA = {"dist-info": "/METADATA", "egg-info": "/PKG-INFO"}


def read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return file.read(1 << 14).decode("utf-8", "replace")
    except OSError:
        return ""


def describe(folder: str, installed_only: bool = False) -> str:
    """A line for each distribution: its folder, name, version, time of installation, installer and direct_url.json."""
    lines = []
    for entry in sorted(os.listdir(folder)):
        path, ending = folder + "/" + entry, entry.rpartition(".")[2]
        if ending not in METADATA or not os.path.exists(path + "/INSTALLER" if installed_only else path):
            continue
        headers = {}
        # What distutils installed has a file in place of the folder.
        for line in (read(path + METADATA[ending]) or read(path)).splitlines():
            key, _, value = line.partition(":")
            headers.setdefault(key.lower(), value)
        fields = [headers.get("name", ""), headers.get("version", ""), str(os.stat(path).st_ctime)]
        fields += [read(path + "/INSTALLER"), read(path + "/direct_url.json")]
        lines.append("\t".join([folder] + [" ".join(field.split()) for field in fields]) + "\n")
    return "".join(lines)


def is_vendored(folder: str) -> bool:
    """Whether a folder came with an installed package, as the one with setuptools' copies of other projects does."""
    if folder.endswith("-packages"):
        return False
    parts = os.path.realpath(folder).split("/")
    above = ["/".join(parts[:length]) for length in range(2, len(parts))]
    return any(name.endswith(".dist-info") for one in above if os.access(one, os.R_OK) for name in os.listdir(one))


def note(folders: list) -> None:
    """Writes a list of the distributions in each folder, unless the folder is unchanged since its last list."""
    for folder in folders:
        try:
            stat = os.stat(folder)
            name = "{}/environments/{:020}-{}".format(HERE, stat.st_mtime_ns, stat.st_ino)
            # Any other folder may hold the metadata of a project that is being built there.
            lines = "" if os.path.exists(name) else describe(folder, not folder.endswith("-packages"))
            if lines and not is_vendored(folder):
                with open(name, "xb") as file:
                    file.write(lines.encode("utf-8", "replace"))
        except Exception:
            pass


def note_under(root: str) -> None:
    """Lists the folders that something was installed into, such as those of `pip install --target`."""
    own = {os.path.realpath(folder) for folder in sys.path}
    for folder, names, _ in os.walk(root):
        if any(name.endswith(".dist-info") for name in names) and os.path.realpath(folder) not in own:
            note([folder])
        names[:] = [] if folder.endswith("-packages") else [name for name in names if name != ".git"]


def note_backend(event: str, args: tuple) -> None:
    """Lists the environment in which `python -m build` starts its backend, where this module may not be loaded."""
    try:
        if event == "subprocess.Popen" and any(str(word).endswith("_in_process.py") for word in args[1]):
            import glob

            note(glob.glob(glob.escape(os.path.dirname(os.path.dirname(args[0]))) + "/lib/*/site-packages"))
    except Exception:
        pass


def watch(builds: bool) -> None:
    atexit.register(lambda: note(sys.path))
    program = getattr(sys, "argv", [""])[0]
    if builds and hasattr(sys, "addaudithook") and (program == "-m" or program.endswith("pyproject-build")):
        sys.addaudithook(note_backend)


if __name__ == "__main__":
    for root in sys.argv[1:]:
        note_under(root)
    lists = [describe(folder) for folder in sys.path if os.path.isdir(folder)]
    sys.stdout.buffer.write("\npython\t{}.{}.{}\n".format(*sys.version_info).encode())
    sys.stdout.buffer.write("".join(lists).encode("utf-8", "replace"))
