"""Tells the binaries of a wheel where else to look for libraries: `add_search_paths.py WHEEL ADDITIONS.json`."""

import base64
import csv
import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile


def patch(library: str, additions: list) -> None:
    before = os.fsdecode(subprocess.check_output(["patchelf", "--print-rpath", library])).strip().split(":")
    after = ":".join(dict.fromkeys(filter(None, before + additions)))
    # Unlike a RUNPATH, an RPATH comes before LD_LIBRARY_PATH, which may lead to another CUDA.
    subprocess.check_call(["patchelf", "--force-rpath", "--set-rpath", after, library])


def record_row(name: str, path: str) -> list:
    hashed = hashlib.sha256()
    with open(path, "rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            hashed.update(block)
    digest = base64.urlsafe_b64encode(hashed.digest()).rstrip(b"=").decode()
    return [name, "sha256=" + digest, os.path.getsize(path)]


def rewrite(old: zipfile.ZipFile, new: zipfile.ZipFile, scratch: str, additions: dict) -> None:
    record = next(each for each in old.infolist() if re.fullmatch(r"[^/]+\.dist-info/RECORD", each.filename))
    rows = {row[0]: row for row in csv.reader(io.StringIO(old.read(record).decode())) if row}
    for member in old.infolist():
        if member is record:
            continue
        with old.open(member) as packed, open(scratch, "wb") as unpacked:
            shutil.copyfileobj(packed, unpacked)
        if member.filename in additions:
            patch(scratch, additions[member.filename])
            rows[member.filename] = record_row(member.filename, scratch)
            member.file_size = os.path.getsize(scratch)
        with open(scratch, "rb") as unpacked, new.open(member, "w") as packed:
            shutil.copyfileobj(unpacked, packed)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows.values())
    new.writestr(record, text.getvalue())


def main(wheel: str, additions_file: str) -> None:
    with open(additions_file, encoding="utf-8") as file:
        additions = json.load(file)
    with tempfile.TemporaryDirectory(dir=os.path.dirname(wheel)) as folder:
        draft = os.path.join(folder, "wheel")
        with zipfile.ZipFile(wheel) as old, zipfile.ZipFile(draft, "w") as new:
            rewrite(old, new, os.path.join(folder, "member"), additions)
        os.replace(draft, wheel)


if __name__ == "__main__":
    main(*sys.argv[1:])
