"""Lends frameworks of an image to a virtual environment: `lend_framework.py QUESTION.json ANSWER.json`.

The image's own Python runs this. A framework comes with what it requires, and with nothing else of the image.
"""

import glob
import json
import os
import re
import sys


def with_requirements(projects: list) -> dict:
    """The installed distributions among `projects`, and those that they require in turn, by name."""
    from importlib import metadata

    found, pending = {}, [(project, ()) for project in projects]
    for project, extras in pending:
        try:
            found[project] = metadata.distribution(project)
        except metadata.PackageNotFoundError:
            continue
        for line in found[project].requires or []:
            name, own = re.match(r"([\w.-]+)\s*(?:\[(.*?)\])?", line).groups()
            needs_extra = re.search(r"""extra\s*==\s*['"](.+?)['"]""", line)
            required = (re.sub(r"[-_.]+", "-", name).lower(), tuple(re.findall(r"[\w.-]+", own or "")))
            if required not in pending and (not needs_extra or needs_extra.group(1) in extras):
                pending.append(required)
    return found


def lend(projects: list, venv: str) -> list:
    """Gives those of `projects` that the image has."""
    found = with_requirements(projects) if sys.version_info >= (3, 8) else {}
    # The links are outside the environment, so that pip leaves them alone if it must install another version.
    lent = os.path.join(os.path.dirname(venv), "lent-framework")
    os.mkdir(lent)
    for distribution in found.values():
        for top in {file.parts[0] for file in distribution.files or []} - {"..", "__pycache__"}:
            if not os.path.lexists(os.path.join(lent, top)):
                os.symlink(str(distribution.locate_file(top)), os.path.join(lent, top))
    for site in glob.glob(os.path.join(glob.escape(venv), "lib", "*", "site-packages")):
        with open(os.path.join(site, "lent_framework.pth"), "w") as path_file:
            path_file.write("import site; site.addsitedir({!a})\n".format(lent))
    return [project for project in projects if project in found]


def main(question_file: str, answer_file: str) -> None:
    with open(question_file, encoding="utf-8") as file:
        answer = lend(**json.load(file))
    with open(answer_file, "w") as file:
        json.dump(answer, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
