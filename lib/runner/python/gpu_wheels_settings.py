"""Reads pip's settings, and says them again in uv's words."""

import argparse
import configparser
import json
import os
import re
import sys
from typing import Dict, List
from urllib.parse import unquote, urlsplit

LISTS = "extra-index-url find-links trusted-host constraint no-binary only-binary".split()
VALUES = "index-url cert proxy timeout retries prefix".split()
SWITCHES = "no-index no-deps pre no-cache-dir ignore-installed".split()
# These change neither what is installed nor where.
IDLE_VALUES = "cache-dir root-user-action progress-bar build-constraint build-tracker exists-action config-file".split()
IDLE_SWITCHES = (
    "no-compile no-user no-input no-color no-warn-script-location no-python-version-warning "
    "disable-pip-version-check break-system-packages verbose quiet"
).split()


class Unlike(Exception):
    """Why the quick way may not give what pip would."""


def configured(command: str = "install") -> Dict[str, str]:
    """What pip's files and variables say to one of its commands. To ask pip would take longer than most installs."""
    home, named = os.path.expanduser("~"), os.environ.get("PIP_CONFIG_FILE", "")
    mac = "/Library/Application Support/pip"
    shared = [one + "/pip" for one in (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")] + ["/etc", mac]
    own = [home + "/.pip", (os.environ.get("XDG_CONFIG_HOME") or home + "/.config") + "/pip", home + mac]
    files = [one + "/pip.conf" for one in shared + ([] if os.path.exists(named) else own) + [sys.prefix]] + [named]
    parser = configparser.RawConfigParser()
    parser.read([] if named == os.devnull else files)
    items = [item for section in ("global", command) if section in parser for item in parser.items(section)]
    items += [(name[4:].lower(), value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {name.replace("_", "-").replace("default-timeout", "timeout"): value for name, value in items if value}


def read_options(arguments: List[str]) -> argparse.Namespace:
    words = []
    for name, value in configured().items():
        if name == "constraint" and os.environ.get("_PIP_IN_BUILD_IGNORE_CONSTRAINTS"):
            continue
        if name in SWITCHES:
            is_on = name == "no-cache-dir" or value.lower() in ("1", "y", "yes", "t", "true", "on")
            words += ["--" + name] if is_on else []
        elif name in LISTS + VALUES:
            words += ["--{}={}".format(name, one) for one in (value.split() if name in LISTS else [value])]
        elif name not in IDLE_VALUES + IDLE_SWITCHES:
            raise Unlike("its setting " + name + " has no counterpart in uv")
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-i", dest="index_url")
    parser.add_argument("-v", "-q", action="count")
    for name in LISTS:
        parser.add_argument("--" + name, action="append", default=[])
    for name in VALUES + IDLE_VALUES:
        parser.add_argument("--" + name)
    for name in SWITCHES + IDLE_SWITCHES:
        parser.add_argument("--" + name, action="store_true")
    options, rest = parser.parse_known_args(words + arguments)
    options.wanted = [word for word in rest if word != "--"]
    if any(word.startswith(("-", ".")) or ("/" in word and not is_file(word)) for word in options.wanted):
        raise Unlike("it is asked for more than wheels")
    if set(options.no_binary) - {":none:"} or (options.ignore_installed and not options.prefix):
        raise Unlike("its options have no counterpart in uv")
    return options


def is_file(requirement: str) -> bool:
    return bool(re.match(r"/.*\.whl(\[.*\])?$", requirement))


def offered_locally(options: argparse.Namespace) -> List[str]:
    """The names of the wheels and projects in those of pip's folders and indexes that lie on this machine."""
    places = [*options.find_links, options.index_url or "", *options.extra_index_url]
    paths = [unquote(urlsplit(one).path) if one.startswith("file:") else one for one in places]
    if any(map(os.path.isfile, paths)):
        raise Unlike("it takes its links from a file")
    return sorted(name for path in filter(os.path.isdir, paths) for name in os.listdir(path))


def settings_for_uv(options: argparse.Namespace) -> str:
    """As TOML. pip asks an index anew each time, and of two that offer one version it takes the later."""
    places = [one if "://" in one else os.path.abspath(one) for one in options.find_links]
    lines = [
        "no-index = " + json.dumps(options.no_index),
        'index-strategy = "unsafe-best-match"',
        "find-links = "
        + json.dumps([one for one in places if "://" in one or os.path.exists(one)], ensure_ascii=False),
        "allow-insecure-host = " + json.dumps(options.trusted_host),
    ]
    indexes = list(dict.fromkeys([options.index_url or "https://pypi.org/simple"] + options.extra_index_url))
    for index in [] if options.no_index else reversed(indexes):
        url = index if "://" in index else os.path.abspath(index)
        lines += ["[[index]]", "url = " + json.dumps(url, ensure_ascii=False), 'cache-control = { api = "no-cache" }']
        lines += ["default = " + json.dumps(index == indexes[0])]
    return "\n".join(lines)


def variables_for_uv(options: argparse.Namespace) -> Dict[str, str]:
    cert = options.cert or os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    chosen = {"SSL_CERT_FILE": cert, "UV_HTTP_RETRIES": options.retries}
    chosen["UV_HTTP_TIMEOUT"] = options.timeout and str(int(float(options.timeout)) + 1)
    chosen.update(dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"], options.proxy))
    # With this home no build can start, so the cache never holds a wheel that was made for another job's toolchain.
    chosen["PYTHONHOME"] = os.devnull
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
    return dict(inherited, **{name: value for name, value in chosen.items() if value})
