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

_SIZES = {  # the parallel channels and pixels, in the order in which a fingerprint counts them
    512: (8, 4),
    800: (10, 4),
    1024: (8, 8),
    1152: (12, 4),
    1600: (10, 8),
    2304: (12, 8),
    3136: (14, 8),
    4096: (16, 8),
}
_VARIANTS = {"_MIN": _SIZES, "_MAX": _SIZES, "_MAX_BG2": (2304, 3136, 4096), "_MAX_EM": (4096,)}
"""The sizes for which ISA0 has each name. The compiler stops at any other."""
_NAME = re.compile(r"(?:DPUCZDX8G_ISA([01])_)?B(\d+)(_\w+)?")
_FINGERPRINT = re.compile(r"0X[0-9A-F]{1,16}")
_CHOICES = (
    f"Choose one of: {', '.join(f'B{size}' for size in _SIZES)}, with _MIN for a build "
    "without the depthwise engine. Or give the path of the board's arch.json."
)


class InstructionSet(NamedTuple):
    """What all builds of one generation have."""

    number: int
    releases: tuple[str, ...]
    """The releases of Vitis AI that compile for it."""
    max_pool_kernel: int
    max_depthwise_kernel: int
    max_depthwise_stride: int
    """It holds for pools too."""
    max_depthwise_pad: int | None
    """On the left and at the top, for pools too. None if only the kernel limits it."""
    gates: bool
    """It has the hard sigmoid, and multiplies activations."""
    reads_caffe: bool
    """The tools of its releases take Caffe files."""


ISA0 = InstructionSet(0, ("1.3", "1.4", "2.0"), MAX_POOL_KERNEL, 16, 8, None, False, True)
ISA1 = InstructionSet(1, ("2.5", "3.0", "3.5"), 256, 256, 256, 15, True, False)
RELEASES = {release: isa for isa in (ISA0, ISA1) for release in isa.releases}


class Architecture(NamedTuple):
    """What one build has."""

    key: str
    value: str
    """The one entry by which an ``arch.json`` names it."""
    channel_parallel: int
    pixel_parallel: int
    isa: InstructionSet = ISA0
    depthwise: bool = True
    average_pool: bool = True
    leaky_relu: bool = True
    relu6: bool = True
    depthwise_relu6: bool = True
    is_exact: bool = True
    """False if only its size is known. That gives the limits, but not a board's fingerprint."""

    @property
    def arch_json(self) -> str:
        """The text of the file that tells the compiler which DPU to compile for."""
        return json.dumps({self.key: self.value}) + "\n"

    @property
    def max_channels(self) -> int:
        return 256 * self.channel_parallel

    def fits_weight_bank(self, kernel: Sequence[int], channels: int) -> bool:
        return math.prod(kernel) * math.ceil(channels / self.channel_parallel) <= BANK_DEPTH


def find_architecture(arch: str | os.PathLike[str], release: str | None = None) -> Architecture:
    """Read a size, a target's name, a fingerprint, or the path of an ``arch.json``.

    A size alone has the instruction set of the release of Vitis AI.
    """
    if release is not None and release not in RELEASES:
        raise ExportError(f"Unknown vitis_ai {release!r}. Choose one of: {', '.join(RELEASES)}.")
    isa = RELEASES[release] if release else ISA0
    if isinstance(arch, os.PathLike) or str(arch).lower().endswith(".json"):
        found = _from_file(Path(arch))
    elif (named := _named(str(arch), isa)) is not None:
        found = named
    else:
        raise ExportError(f"Unknown DPU size {arch!r}. {_CHOICES}")
    if release and found.isa != isa:
        raise ExportError(
            f"Vitis AI {release} cannot compile for {found.value}. Set vitis_ai to one of: "
            f"{', '.join(found.isa.releases)}."
        )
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
    if (found := _named(str(name), ISA0)) is None:
        raise ExportError(f"{path} describes {name}, which is no known DPUCZDX8G. {_CHOICES}")
    return found


def _named(name: str, usual: InstructionSet) -> Architecture | None:
    name = name.strip().upper()
    if _FINGERPRINT.fullmatch(name):
        return _from_fingerprint(int(name, 16))
    if not (match := _NAME.fullmatch(name)) or int(match[2]) not in _SIZES:
        return None
    number, size, variant = match[1], int(match[2]), match[3]
    if not variant and (number == "1" if number else usual is ISA1):
        target = f"DPUCZDX8G_ISA1_B{size}"
        return Architecture("target", target, *_SIZES[size], ISA1, is_exact=bool(number))
    if number == "1" or size not in _VARIANTS.get(variant or "_MAX", ()):
        return None
    target, full = f"DPUCZDX8G_ISA0_B{size}{variant or '_MAX'}", variant != "_MIN"
    options = full, full, full, True, full
    return Architecture("target", target, *_SIZES[size], ISA0, *options, is_exact=bool(variant))


def _from_fingerprint(bits: int) -> Architecture | None:
    """The top bytes hold the family and its instruction set, and the rest one option each."""
    sizes = list(_SIZES.values())
    if bits >> 48 not in (0x0100, 0x0101) or bits & 0xF >= len(sizes):
        return None
    named = "fingerprint", hex(bits), *sizes[bits & 0xF]
    leaky_relu, relu6, average_pool, depthwise_relu6 = (bool(bits >> n & 1) for n in range(28, 32))
    if bits >> 48 == 0x0101:  # it always has the other engines and activations
        return Architecture(*named, ISA1, leaky_relu=leaky_relu)
    options = bool(bits & 0xF000), average_pool, leaky_relu, relu6, depthwise_relu6
    return Architecture(*named, ISA0, *options)
