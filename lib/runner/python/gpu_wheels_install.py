"""Installs by uv from the machine's cache, and raises `Unlike` if pip might have chosen other packages."""

import glob
import hashlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import time
from typing import Dict, List, NamedTuple

from gpu_wheels_likeness import (
    distributions,
    open_to_prereleases,
    project_of,
    require_plain_python,
    require_this_python,
    requirements_of,
    unmark_dependencies,
)
from gpu_wheels_settings import Unlike, is_file, offered_locally, read_options, settings_for_uv, variables_for_uv
from gpu_wheels_spares import Spares

PROJECT = re.compile(r"[a-z0-9]+(?:-[a-z0-9]+)*")


class Installer(NamedTuple):
    """`environments/environment.ts` says what the paths are."""

    uv: str
    cache: str
    # For how long an index is not asked the same thing again.
    trust_seconds: int
    venv: str = ""
    ledger: str = ""


def monthly_cache(top: str) -> str:
    """Starting afresh each month bounds the cache."""
    month = time.strftime("%Y-%m", time.gmtime())
    for old in set(os.listdir(top) if os.path.isdir(top) else []) - {month}:
        shutil.rmtree(os.path.join(top, old), ignore_errors=True)
    return os.path.join(top, month)


class Installation:
    """One `pip install`. `venv` is another virtual environment of this Python, if the packages are to go there."""

    def __init__(self, installer: Installer, arguments: List[str], venv: str = "") -> None:
        self.installer, self.venv = installer, venv
        self.options = options = read_options(arguments)
        self.elsewhere = venv or options.prefix
        self.target = ["--python", venv + "/bin/python" if venv else sys.executable, "--break-system-packages"]
        self.target += ["--prefix", options.prefix] if options.prefix else []
        self.cache = "" if options.no_cache_dir else monthly_cache(installer.cache)
        self.spares = None
        if installer.ledger and sys.prefix == installer.venv and not options.prefix and self.cache:
            self.spares = Spares(venv or sys.prefix, self.cache + "/spares", installer.ledger)
        link_mode = "hardlink" if self.spares else "copy"
        self.flags = ["--link-mode=" + link_mode, "--no-build-isolation", "--no-sources"]
        self.flags += ["--prerelease=allow"] * options.pre + ["--constraints=" + one for one in options.constraint]
        self.flags += ["--only-binary=" + one for one in options.only_binary if one != ":none:"]
        cache = ["--cache-dir", self.cache] if self.cache else ["--no-cache"]
        self.request = [*cache, *self.flags, *["--no-deps"] * options.no_deps, *options.wanted]
        self.offered = offered_locally(options)
        self.before = distributions(self.sites())

    def run(self) -> None:
        require_plain_python([] if self.elsewhere else self.sites())
        try:
            is_whole = self.install()
        except Exception:
            if self.added():
                self.uv("uninstall", "--no-cache", *self.added().values())
            raise
        if not is_whole:
            raise Unlike("a package must be built")
        names = sorted(os.path.basename(path).rpartition(".")[0] for path in self.added())
        print("Successfully installed " + " ".join(names) + " (with uv)" if names else "It is all installed already.")

    def added(self) -> Dict[str, str]:
        return {path: name for path, name in distributions(self.sites()).items() if path not in self.before}

    def indexed(self) -> set:
        """The added projects that were not named by a file."""
        return {name for path, name in self.added().items() if not os.path.exists(path + "/direct_url.json")}

    def sites(self) -> List[str]:
        own = [sysconfig.get_path(name) for name in ("purelib", "platlib")]
        found = glob.glob(glob.escape(self.elsewhere) + "/lib*/*/site-packages") if self.elsewhere else own
        return sorted(set(map(os.path.realpath, found)))

    def uv(self, command: str, *words: str) -> subprocess.CompletedProcess:
        # The settings may hold a password, so they are in no argument and no file.
        argv = [self.installer.uv, "--config-file", "/dev/stdin", "pip", command, *self.target, *words]
        settings, variables = settings_for_uv(self.options).encode(), variables_for_uv(self.options)
        return subprocess.run(argv, input=settings, env=variables, capture_output=True)

    def install(self) -> bool:
        """Gives false if it has installed all but what must be built."""
        self.install_files()
        brought = requirements_of(self.added())
        if all(map(is_file, self.options.wanted)) and self.added() and not brought:
            require_this_python(self.added())
            return True
        memo = self.memo(brought)
        if self.install_as_lately(memo):
            return True
        # uv would take a wheel on this machine for the one that it last saw under the same name.
        local = set(filter(PROJECT.fullmatch, map(project_of, self.offered)))
        done = self.install_request(*["--refresh-package=" + name for name in sorted(local)])
        is_whole = done.returncode == 0
        if not is_whole and (self.elsewhere or b"Failed to build" not in done.stderr):
            raise Unlike("uv could not")
        self.require_same_choice(is_whole)
        unmark_dependencies(self.added(), self.options.wanted)
        if is_whole and memo and not local & self.indexed():
            description = self.spares.describe() if self.is_repeatable() else ""
            with open(memo, "w") as file:
                file.write(description)
        return is_whole

    def install_files(self) -> None:
        """A wheel of the run is installed once and would only fill the cache, so it goes first, without the cache."""
        files = list(filter(is_file, self.options.wanted))
        if files and self.uv("install", "--no-cache", "--offline", "--no-deps", *self.flags, *files).returncode != 0:
            raise Unlike("uv could not")

    def install_request(self, *flags: str) -> subprocess.CompletedProcess:
        done = self.uv("install", *flags, *self.request)
        try:
            if self.spares:
                self.spares.unshare()
        except OSError as error:
            # pip must not take over, since it would find the packages installed.
            sys.exit("The packages could not be copied into the job's environment: {}".format(error))
        return done

    def require_same_choice(self, is_whole: bool) -> None:
        added = self.added()
        require_this_python(added)
        indexed = self.indexed()
        if "pip" in indexed:
            raise Unlike("pip itself is required")
        names = sorted(indexed & open_to_prereleases(added, self.options.wanted))
        flags = ["--upgrade-package=" + name for name in names]
        flags += ["--prerelease-package={}=allow".format(name) for name in names]
        if names and not (is_whole and self.uv("install", "--check", *flags, *self.request).returncode == 0):
            raise Unlike("a pre-release of " + " or ".join(names) + " is allowed")

    def memo(self, brought: List[str]) -> str:
        """The file whose time says when the indexes last had this request, or nothing if they must always be asked.

        `brought` is what the request's own wheels require. The file describes the install, if that is repeatable.
        """
        if not self.installer.trust_seconds or not self.cache or self.options.constraint:
            return ""
        facts = [self.target, self.request, brought, self.offered, settings_for_uv(self.options)]
        facts += [sys.base_prefix, sys.version]
        return self.cache + "/asked-" + hashlib.sha256(repr(facts).encode()).hexdigest()

    def is_repeatable(self) -> bool:
        return bool(self.spares) and not self.before and not any(map(is_file, self.options.wanted))

    def install_as_lately(self, memo: str) -> bool:
        """Gives false if the indexes must be asked."""
        if not os.path.exists(memo) or not 0 <= time.time() - os.path.getmtime(memo) < self.installer.trust_seconds:
            return False
        with open(memo) as file:
            description = file.read()
        if description and self.is_repeatable() and self.spares.repeat(description):
            return True
        if self.install_request("--offline").returncode != 0:
            return False
        require_this_python(self.added())
        unmark_dependencies(self.added(), self.options.wanted)
        return True
