"""The builds of the DPUCZDX8G, and the ways to name one."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...diagnostics import ExportError

DEFAULT_ARCH = "B4096"
LEAKY_SLOPE = 26 / 256
MAX_POOL_KERNEL = 8
BANK_DEPTH = 2048

_FAMILY = "DPUCZDX8G_ISA0_"
_CHANNEL_PARALLEL = {512: 8, 800: 10, 1024: 8, 1152: 12, 1600: 10, 2304: 12, 3136: 14, 4096: 16}
_NAME = re.compile(rf"(?:{_FAMILY})?B(\d+)(_MIN|_MAX(?:_BG2|_EM)?)?")
_FINGERPRINT = re.compile(r"0X[0-9A-F]{1,16}")
_CHOICES = (
    f"Choose one of: {', '.join(f'B{size}' for size in _CHANNEL_PARALLEL)}, with _MIN for a build "
    "without the depthwise engine. Or give the path of the board's arch.json."
)


class Architecture(NamedTuple):
    """What one build has."""

    key: str
    value: str
    """The one entry by which an ``arch.json`` names it."""
    channel_parallel: int
    depthwise: bool = True
    average_pool: bool = True
    leaky_relu: bool = True
    relu6: bool = True
    depthwise_relu6: bool = True

    @property
    def arch_json(self) -> str:
        """The text of the file that tells the compiler which DPU to compile for."""
        return json.dumps({self.key: self.value}) + "\n"

    @property
    def max_channels(self) -> int:
        return 256 * self.channel_parallel

    def fits_weight_bank(self, kernel: Sequence[int], channels: int) -> bool:
        return math.prod(kernel) * math.ceil(channels / self.channel_parallel) <= BANK_DEPTH


def find_architecture(arch: str | os.PathLike[str]) -> Architecture:
    """Read a size, a target's name, a fingerprint, or the path of an ``arch.json``."""
    if isinstance(arch, os.PathLike) or str(arch).lower().endswith(".json"):
        return _from_file(Path(arch))
    if (found := _named(str(arch))) is None:
        raise ExportError(f"Unknown DPU size {arch!r}. {_CHOICES}")
    return found


def _from_file(path: Path) -> Architecture:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        problem = getattr(error, "strerror", None) or error
        raise ExportError(f"Cannot read {path} as an arch.json: {problem}.") from None
    name = isinstance(content, dict) and (content.get("fingerprint") or content.get("target"))
    if not name:
        raise ExportError(f'{path} has no "target" and no "fingerprint". {_CHOICES}')
    if (found := _named(str(name))) is None:
        raise ExportError(
            f"{path} describes {name}, which is no DPUCZDX8G of Vitis AI 1.3 to 2.0 (ISA0). "
            + _CHOICES
        )
    return found


def _named(name: str) -> Architecture | None:
    name = name.strip().upper()
    if _FINGERPRINT.fullmatch(name):
        return _from_fingerprint(int(name, 16))
    if not (match := _NAME.fullmatch(name)) or int(match[1]) not in _CHANNEL_PARALLEL:
        return None
    size, variant = int(match[1]), match[2] or "_MAX"
    full = variant != "_MIN"
    target = f"{_FAMILY}B{size}{variant}"
    return Architecture("target", target, _CHANNEL_PARALLEL[size], full, full, full, True, full)


def _from_fingerprint(bits: int) -> Architecture | None:
    """The top bytes hold the family and its instruction set, and the rest one option each."""
    sizes = list(_CHANNEL_PARALLEL.values())
    if bits >> 48 != 0x0100 or bits & 0xF >= len(sizes):
        return None
    leaky_relu, relu6, average_pool, depthwise_relu6 = (bool(bits >> n & 1) for n in range(28, 32))
    options = bool(bits & 0xF000), average_pool, leaky_relu, relu6, depthwise_relu6
    return Architecture("fingerprint", hex(bits), sizes[bits & 0xF], *options)
