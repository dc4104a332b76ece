"""Answers the runner's questions from inside a job's Python.

Its arguments are QUESTION ARGUMENTS.json ANSWER.json. It needs only the standard library of Python 3.6. A job asks a
dozen questions, so the answers are in modules, which Python compiles only once.
"""

import json
import os
import sys

MODULES = ("gpu_wheels_projects", "gpu_wheels_installed", "gpu_wheels_code")


def main(question: str, arguments_file: str, answer_file: str) -> None:
    module = next(module for module in map(__import__, MODULES) if hasattr(module, question))
    own_folder = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.realpath(folder) != own_folder]
    with open(arguments_file, encoding="utf-8") as file:
        arguments = json.load(file)
    answer = getattr(module, question)(**arguments)
    with open(answer_file, "w") as file:
        json.dump(answer, file)


main(*sys.argv[1:])
