"""Reads what is installed, to find where uv would do, or has done, otherwise than pip."""

import os
import re
import sys
import sysconfig
from typing import Dict, List

from gpu_wheels_projects import normalise
from gpu_wheels_settings import Unlike, is_file

PRERELEASE = re.compile(r"(?:[<>]=?|~=)\s*[\d.!]+[-_.]?(?:a|b|c|rc|pre|dev)", re.IGNORECASE)


def project_of(word: str) -> str:
    """Of a requirement, or of the name or path of a wheel."""
    name = os.path.basename(word).partition("-")[0] if is_file("/" + word) else word.strip()
    return normalise(re.match(r"[\w.-]*", name).group())


def distributions(folders: List[str]) -> Dict[str, str]:
    """The name of each, by the path of its metadata."""
    entries = [(folder, entry) for folder in folders if os.path.isdir(folder) for entry in os.listdir(folder)]
    found = [(folder, re.match(r"([^-]+).*\.(dist-info|egg-info|egg-link|egg)$", entry)) for folder, entry in entries]
    return {os.path.join(folder, match.group()): normalise(match.group(1)) for folder, match in found if match}


def require_plain_python(sites: List[str]) -> None:
    """uv sees only the folders that it installs into, and would replace a vendor's build that pip keeps."""
    import pip

    if sys.version_info < (3, 8) or int(pip.__version__.split(".")[0]) < 21:
        raise Unlike("this Python or its pip is old")
    if not sysconfig.get_path("purelib").endswith("site-packages"):
        raise Unlike("this Python belongs to the system")
    for path, name in distributions(sys.path if sites else []).items():
        is_seen = os.path.realpath(os.path.dirname(path)) in map(os.path.realpath, sites)
        is_final = re.search(r"-[\d.]+(\.post\d+)?(\+[\w.]+)?\.dist-info$", path)
        if name != "pip" and not (is_seen and is_final):
            raise Unlike("uv might not keep the " + name + " that is installed")


def headers_of(dist_info: str) -> str:
    with open(dist_info + "/METADATA", encoding="utf-8", errors="replace") as file:
        return file.read().partition("\n\n")[0]


def requirements_of(added: Dict[str, str]) -> List[str]:
    return [line for path in sorted(added) for line in re.findall(r"(?im)^requires-dist: *(.*)", headers_of(path))]


def admits_this_python(bound: str) -> bool:
    from pip._vendor.packaging.specifiers import SpecifierSet

    return "{}.{}.{}".format(*sys.version_info) in SpecifierSet(bound)


def require_this_python(added: Dict[str, str]) -> None:
    """uv ignores an upper bound on Python."""
    for path, name in added.items():
        bounds = re.findall(r"(?im)^requires-python: *(.*(?:<|[!=~]=).*)", headers_of(path))
        if not all(map(admits_this_python, bounds)):
            raise Unlike("the newest " + name + " is not for this Python")


def open_to_prereleases(added: Dict[str, str], wanted: List[str]) -> set:
    """The projects of which a requirement allows a pre-release. pip would take one, whereas uv avoids it."""
    names = set()
    for line in filter(PRERELEASE.search, wanted + requirements_of(added)):
        from pip._vendor.packaging.requirements import Requirement

        requirement = Requirement(line)
        applies = not requirement.marker or "extra" in line or requirement.marker.evaluate()
        if applies and requirement.specifier.prereleases:
            names.add(normalise(requirement.name))
    return names


def unmark_dependencies(added: Dict[str, str], wanted: List[str]) -> None:
    """uv marks every package as one that was asked for. The guard against missing requirements goes by that mark."""
    asked = set(map(project_of, wanted))
    for path in (path for path, name in added.items() if name not in asked):
        os.remove(path + "/REQUESTED")
        with open(path + "/RECORD", "r+b") as record:
            rows = [row for row in record if not row.startswith(os.fsencode(os.path.basename(path)) + b"/REQUESTED,")]
            record.seek(0)
            record.writelines(rows)
            record.truncate()
