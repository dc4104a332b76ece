"""Builds this project with its own backend, and gives the wheel the version under which this sdist was released.

Installers discard an sdist whose build gives another version than its file name.
"""

import base64
import copy
import csv
import functools
import hashlib
import importlib
import io
import os
import re
import sys
import tempfile
import zipfile

VERSION, BACKEND, BACKEND_PATH = "", "", []

sys.path[:0] = map(os.path.abspath, BACKEND_PATH)
_module, _, _member = BACKEND.partition(":")
_backend = functools.reduce(getattr, filter(None, _member.split(".")), importlib.import_module(_module))


def _renamed(path: str) -> str:
    return re.sub(r"^([^/-]+)-[^/]+(?=\.(dist-info|data)(/|$))", lambda match: match.group(1) + "-" + VERSION, path)


def _versioned(metadata: bytes) -> bytes:
    return re.sub(rb"(?m)^Version:[^\r\n]*", b"Version: " + VERSION.encode(), metadata, count=1)


def _prepare_metadata(metadata_directory: str, config_settings: object = None) -> str:
    name = _backend.prepare_metadata_for_build_wheel(metadata_directory, config_settings)
    folder = os.path.join(metadata_directory, _renamed(name))
    os.rename(os.path.join(metadata_directory, name), folder)
    with open(os.path.join(folder, "METADATA"), "r+b") as file:
        metadata = _versioned(file.read())
        file.seek(0)
        file.write(metadata)
        file.truncate()
    return _renamed(name)


def _copy_wheel(built: zipfile.ZipFile, wheel: zipfile.ZipFile) -> None:
    record = io.StringIO()
    rows = csv.writer(record, lineterminator="\n")
    for entry in built.infolist():
        content, entry = built.read(entry), copy.copy(entry)
        entry.filename = _renamed(entry.filename)
        if re.fullmatch(r"[^/]+\.dist-info/RECORD", entry.filename):
            record_entry = entry
        elif not entry.is_dir():
            if re.fullmatch(r"[^/]+\.dist-info/METADATA", entry.filename):
                content = _versioned(content)
            wheel.writestr(entry, content)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
            rows.writerow([entry.filename, "sha256=" + digest, len(content)])
    rows.writerow([record_entry.filename, "", ""])
    wheel.writestr(record_entry, record.getvalue())


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    with tempfile.TemporaryDirectory() as folder:
        built_name = os.path.basename(_backend.build_wheel(folder, config_settings))
        project, _, tags = built_name.split("-", 2)
        name = "-".join([project, VERSION, tags])
        with zipfile.ZipFile(os.path.join(folder, built_name)) as built:
            with zipfile.ZipFile(os.path.join(wheel_directory, name), "w") as wheel:
                _copy_wheel(built, wheel)
    return name


def __getattr__(hook: str) -> object:
    own = getattr(_backend, hook)
    return _prepare_metadata if hook == "prepare_metadata_for_build_wheel" else own
