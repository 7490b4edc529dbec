"""Installs a runtime's tool into an environment of its own, in a cache folder, and finds it."""

from __future__ import annotations

import asyncio
import os
import platform
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..diagnostics import VerificationError


@dataclass(frozen=True)
class Environment:
    """The recipe for a Python that can import one tool."""

    name: str
    """What follows ``pytorch-to-caffe install``."""
    title: str
    notice: str
    """What a user should know before the download: its size, and the licence."""
    folder: str
    """Its name in the cache. It holds the version, so that a new release gets a new folder."""
    variable: str
    """The environment variable that names a Python of the user's own."""
    module: str
    """What that Python must be able to import."""
    conda: tuple[str, ...]
    """Packages from conda-forge, which has a build of torch without CUDA."""
    pip: tuple[str, ...] = ()
    wheel: str = ""
    """The tool on PyPI. Its own requirements are not followed: the lists above replace them."""
    repair: Callable[[Path], None] | None = None
    """A last step of the installation. It gets the environment's folder."""

    @property
    def home(self) -> Path:
        user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        cache = Path(os.environ.get("PYTORCH_TO_CAFFE_CACHE") or user_cache / "pytorch_to_caffe")
        return cache.resolve() / self.folder

    @property
    def is_available(self) -> bool:
        return bool(os.environ.get(self.variable)) or (self.home / "ready").exists()

    @property
    def python(self) -> Path:
        if not self.is_available:
            raise VerificationError(
                f"{self.title} is not installed. Run `pytorch-to-caffe install {self.name}`, "
                f"or {self._own_python}."
            )
        return Path(os.environ.get(self.variable) or self.home / "bin" / "python")

    @property
    def _own_python(self) -> str:
        return f"set {self.variable} to a Python that can import {self.module}"

    def install(self, show_progress: bool = False) -> Path:
        """Install the tool unless it is there, and return its folder."""
        home = self.home
        if (home / "ready").exists():
            return home
        if (sys.platform, platform.machine()) != ("linux", "x86_64"):
            raise VerificationError(
                f"The installer has {self.title} for x86-64 Linux only. "
                f"Install it yourself, and {self._own_python}."
            )
        try:
            asyncio.run(self._fetch(show_progress))
            pip = "-m", "pip", "install", "--no-input", "--root-user-action=ignore"
            if self.pip:
                self._run(*pip, *self.pip)
            if self.wheel:
                self._run(*pip, "--no-deps", self.wheel)
            if self.repair:
                self.repair(home)
            self._run("-c", f"import {self.module}")
        except ImportError:
            raise VerificationError(
                "The installer needs: pip install 'pytorch_to_caffe[caffe]'"
            ) from None
        except Exception as error:  # rattler's errors share no other base
            raise VerificationError(
                f"{self.title} could not be installed into {home}: {error}"
            ) from None
        (home / "ready").touch()
        return home

    async def _fetch(self, show_progress: bool) -> None:
        import rattler

        cache = self.home.parent
        gateway = rattler.Gateway(cache_dir=cache / "index")
        system = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], self.conda, gateway, virtual_packages=system)
        await rattler.install(
            records, self.home, cache_dir=cache / "packages", show_progress=show_progress
        )

    def _run(self, *arguments: str) -> None:
        """Run the new Python, isolated from the packages of the one that runs us."""
        command = [str(self.home / "bin" / "python"), "-I", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise RuntimeError("\n".join(done.stderr.strip().splitlines()[-3:]))
