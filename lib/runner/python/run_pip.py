"""Does what `pip ARGUMENTS` does, and lets uv install from the machine's cache wherever that gives the same packages.

uv is given pip's own settings. pip does the work if one of those has no counterpart, if a package must be built, if uv
fails, or if it may have chosen otherwise than pip. `installer.json`, beside this file, names uv and its cache.
"""

import argparse
import configparser
import contextlib
import glob
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import sysconfig
import time
from typing import Dict, List

from gpu_wheels_spares import Unsharing

HERE = os.path.dirname(os.path.abspath(__file__))
LISTS = "extra-index-url find-links trusted-host constraint no-binary only-binary".split()
VALUES = "index-url cert proxy timeout retries prefix".split()
SWITCHES = "no-index no-deps pre no-cache-dir ignore-installed".split()
# These change neither what is installed nor where.
IDLE_VALUES = "cache-dir root-user-action progress-bar build-constraint build-tracker exists-action config-file".split()
IDLE_SWITCHES = (
    "no-compile no-user no-input no-color no-warn-script-location no-python-version-warning "
    "disable-pip-version-check break-system-packages verbose quiet"
).split()
PRERELEASE = re.compile(r"(?:[<>]=?|~=)\s*[\d.!]+[-_.]?(?:a|b|c|rc|pre|dev)", re.IGNORECASE)


class Unlike(Exception):
    """Why uv may not do what pip would."""


def configured() -> Dict[str, str]:
    """What pip's files and variables say to its install command. To ask pip would take longer than most installs."""
    home, named = os.path.expanduser("~"), os.environ.get("PIP_CONFIG_FILE", "")
    mac = "/Library/Application Support/pip"
    shared = [one + "/pip" for one in (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")] + ["/etc", mac]
    own = [home + "/.pip", (os.environ.get("XDG_CONFIG_HOME") or home + "/.config") + "/pip", home + mac]
    files = [one + "/pip.conf" for one in shared + ([] if os.path.exists(named) else own) + [sys.prefix]] + [named]
    parser = configparser.RawConfigParser()
    parser.read([] if named == os.devnull else files)
    items = [item for section in ("global", "install") if section in parser for item in parser.items(section)]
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


def plain(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def distributions(folders: List[str]) -> Dict[str, str]:
    """The name of each, by the path of its metadata."""
    entries = [(folder, entry) for folder in folders if os.path.isdir(folder) for entry in os.listdir(folder)]
    found = [(folder, re.match(r"([^-]+).*\.(dist-info|egg-info|egg-link|egg)$", entry)) for folder, entry in entries]
    return {os.path.join(folder, match.group()): plain(match.group(1)) for folder, match in found if match}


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


def require_same_choice(added: Dict[str, str], wanted: List[str]) -> None:
    """uv ignores an upper bound on Python, and unlike pip it avoids a pre-release that a requirement allows."""
    indexed = {name for path, name in added.items() if not os.path.exists(path + "/direct_url.json")}
    lines = list(wanted)
    for path, name in added.items():
        with open(path + "/METADATA", encoding="utf-8", errors="replace") as file:
            headers = file.read().partition("\n\n")[0]
        lines += re.findall(r"(?im)^requires-dist: *(.*)", headers)
        for bound in re.findall(r"(?im)^requires-python: *(.*(?:<|[!=~]=).*)", headers):
            from pip._vendor.packaging.specifiers import SpecifierSet

            if "{}.{}.{}".format(*sys.version_info) not in SpecifierSet(bound):
                raise Unlike("the newest " + name + " is not for this Python")
    for line in filter(PRERELEASE.search, lines):
        from pip._vendor.packaging.requirements import Requirement

        requirement = Requirement(line)
        applies = not requirement.marker or "extra" in line or requirement.marker.evaluate()
        if applies and plain(requirement.name) in indexed and requirement.specifier.prereleases:
            raise Unlike("a pre-release of " + requirement.name + " is allowed")
    if "pip" in indexed:
        raise Unlike("pip itself is required")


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


def monthly_cache(top: str) -> str:
    """Starting afresh each month bounds the cache."""
    month = time.strftime("%Y-%m", time.gmtime())
    for old in set(os.listdir(top) if os.path.isdir(top) else []) - {month}:
        shutil.rmtree(os.path.join(top, old), ignore_errors=True)
    return os.path.join(top, month)


def install(arguments: List[str], uv: str, cache: str, may_be_stale: bool, venv: str = "", ledger: str = "") -> None:
    """With `may_be_stale`, no index is asked if the cache holds all that is wanted. Spares go only into `venv`."""
    options = read_options(arguments)
    sites = [sysconfig.get_path(name) for name in ("purelib", "platlib")]
    require_plain_python([] if options.prefix else sites)
    variables = variables_for_uv(options)
    target = ["--python", sys.executable, "--break-system-packages"]
    target += ["--prefix", options.prefix] if options.prefix else []
    shared = ["--no-cache"] if options.no_cache_dir else ["--cache-dir", monthly_cache(cache)]

    def run_uv(*words: str) -> bool:
        """Gives false if it has installed all but what must be built."""
        # The settings may hold a password, so they are in no argument and no file.
        argv = [uv, "--config-file", "/dev/stdin", "pip", words[0]] + target + list(words[1:])
        done = subprocess.run(argv, input=settings_for_uv(options).encode(), env=variables, capture_output=True)
        if done.returncode != 0 and (options.prefix or b"Failed to build" not in done.stderr):
            raise Unlike("uv could not")
        return done.returncode == 0

    def from_cache(*words: str) -> bool:
        try:
            return run_uv("install", "--offline", *words)
        except Unlike:
            return False

    def present() -> Dict[str, str]:
        own = glob.glob(glob.escape(options.prefix) + "/lib*/*/site-packages") if options.prefix else sites
        return distributions(sorted(set(map(os.path.realpath, own))))

    before = present()
    # Where the disk cannot clone a file, uv links to it, and that link must not reach the job.
    may_link = sys.prefix == venv and not options.prefix and not options.no_cache_dir
    unsharing = Unsharing(venv, monthly_cache(cache) + "/spares", ledger) if may_link else contextlib.ExitStack()
    flags = ["--link-mode=" + ("clone" if may_link else "copy"), "--no-build-isolation", "--no-sources"]
    flags += ["--prerelease=allow"] * options.pre
    flags += ["--constraints=" + one for one in options.constraint]
    flags += ["--only-binary=" + one for one in options.only_binary if one != ":none:"]
    try:
        # A wheel of the run is installed once, and would only fill the cache.
        files = list(filter(is_file, options.wanted))
        if files:
            run_uv("install", "--no-cache", "--offline", "--no-deps", *flags, *files)
        words = [*shared, *flags, *["--no-deps"] * options.no_deps, *options.wanted]
        with unsharing:
            is_whole = (may_be_stale and from_cache(*words)) or run_uv("install", *words)
        added = {path: name for path, name in present().items() if path not in before}
        require_same_choice(added, options.wanted)
    except Exception:
        added = [name for path, name in present().items() if path not in before]
        if added:
            run_uv("uninstall", "--no-cache", *added)
        raise
    if not is_whole:
        raise Unlike("a package must be built")
    names = sorted(os.path.basename(path).rpartition(".")[0] for path in added)
    print("Successfully installed " + " ".join(names) + " (with uv)" if names else "All of it is installed already.")


def lead_builds_here() -> None:
    """pip installs what a build requires by running a file of its own. This puts ours in its place."""
    import pip._internal.build_env  # noqa: F401

    for name, module in list(sys.modules.items()):
        if name.startswith("pip._internal.build_env") and hasattr(module, "get_runnable_pip"):
            module.get_runnable_pip = lambda: os.path.abspath(__file__)


def main(command: str = "", *arguments: str) -> None:
    sys.path[:] = [folder for folder in sys.path if os.path.realpath(folder) != os.path.realpath(HERE)]
    with open(os.path.join(HERE, "installer.json"), encoding="utf-8") as file:
        installer = json.load(file)
    try:
        if installer and command == "install":
            return install(list(arguments), **installer)
        if installer and command == "wheel":
            lead_builds_here()
    except Exception as error:
        print("pip does this, because {}.".format(error if isinstance(error, Unlike) else "uv could not"), flush=True)
    runpy.run_module("pip", None, "__main__", True)


main(*sys.argv[1:])
