"""Hashes files and identifies frameworks, for gpu_wheels_witness.py and gpu_wheels_installed.py.

It runs in the middle of other people's imports and tests. So it imports nothing that they could notice, and calls
`posix` where they might have replaced `open` or a function of `os` with a mock.
"""

import posix


def blocks(path: str) -> object:
    descriptor = posix.open(path, posix.O_RDONLY)
    try:
        yield from iter(lambda: posix.read(descriptor, 1 << 20), b"")
    finally:
        posix.close(descriptor)


def sha256(chunks: object) -> str:
    # The built-in modules are tried first, because hashlib would load OpenSSL, perhaps ahead of a wheel's own copy.
    for name in ("_sha2", "_sha256", "hashlib"):
        try:
            hashed = __import__(name).sha256()
            break
        except ImportError:
            continue
    for chunk in chunks:
        hashed.update(chunk)
    return hashed.hexdigest()


def identify_framework(name: str, origin: str) -> dict:
    """The version and the build of the module `name` in the file `origin`. With no metadata, the version is empty."""
    folder, _, file = origin.rpartition("/")
    is_package = file.startswith("__init__.")
    files = [origin, folder + "/version.py"] if is_package else [origin]
    build = "".join(sha256(blocks(path)) for path in files if posix.access(path, posix.R_OK))
    site = origin.rsplit("/", name.count(".") + 1 + is_package)[0]
    row = b"\n" + origin[len(site) + 1 :].encode("utf-8", "replace") + b","
    records = [entry for entry in posix.listdir(site) if entry.endswith(".dist-info")]
    for entry in sorted(records, key=lambda entry: name not in entry.lower()):
        record = "{}/{}/RECORD".format(site, entry)
        if posix.access(record, posix.R_OK) and row in b"\n" + b"".join(blocks(record)):
            return {"version": entry[: -len(".dist-info")].rpartition("-")[2], "build": build}
    return {"version": "", "build": build}
