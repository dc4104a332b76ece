"""Changes where the libraries of a wheel look for others: `set_search_paths.py WHEEL CHANGES.json`.

`additions` maps each library to the search paths that it gains. With `prune`, it also loses those that are not relative
to itself, which name folders of the machine that built it.
"""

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


def patch(library: str, additions: list, prune: bool) -> None:
    shown = subprocess.run(["patchelf", "--print-rpath", library], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    if shown.returncode != 0 and not additions:
        return  # A static program has no search paths.
    before = [path for path in os.fsdecode(shown.stdout).strip().split(":") if path]
    kept = [path for path in before if not prune or path.startswith(("$ORIGIN", "${ORIGIN}"))]
    after = list(dict.fromkeys(kept + additions))
    if after != before:
        # Unlike a RUNPATH, an RPATH comes before LD_LIBRARY_PATH, which may lead to another CUDA.
        change = ["--force-rpath", "--set-rpath", ":".join(after)] if after else ["--remove-rpath"]
        subprocess.check_call(["patchelf", *change, library])


def record_row(name: str, path: str) -> list:
    hashed = hashlib.sha256()
    with open(path, "rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            hashed.update(block)
    digest = base64.urlsafe_b64encode(hashed.digest()).rstrip(b"=").decode()
    return [name, "sha256=" + digest, os.path.getsize(path)]


def rewrite(old: zipfile.ZipFile, new: zipfile.ZipFile, scratch: str, additions: dict, prune: bool) -> None:
    record = next(each for each in old.infolist() if re.fullmatch(r"[^/]+\.dist-info/RECORD", each.filename))
    rows = {row[0]: row for row in csv.reader(io.StringIO(old.read(record).decode())) if row}
    for member in old.infolist():
        if member is record:
            continue
        with old.open(member) as packed, open(scratch, "wb") as unpacked:
            shutil.copyfileobj(packed, unpacked)
        if member.filename in additions:
            patch(scratch, additions[member.filename], prune)
            rows[member.filename] = record_row(member.filename, scratch)
            member.file_size = os.path.getsize(scratch)
        with open(scratch, "rb") as unpacked, new.open(member, "w") as packed:
            shutil.copyfileobj(unpacked, packed)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows.values())
    new.writestr(record, text.getvalue())


def main(wheel: str, changes_file: str) -> None:
    with open(changes_file, encoding="utf-8") as file:
        changes = json.load(file)
    with tempfile.TemporaryDirectory(dir=os.path.dirname(wheel)) as folder:
        draft = os.path.join(folder, "wheel")
        with zipfile.ZipFile(wheel) as old, zipfile.ZipFile(draft, "w") as new:
            rewrite(old, new, os.path.join(folder, "member"), **changes)
        os.replace(draft, wheel)


if __name__ == "__main__":
    main(*sys.argv[1:])
