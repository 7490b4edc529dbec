"""Stage 4: what each reader of Caffe files accepts, and how it wants the primitives spelled."""

from ..diagnostics import ExportError
from .caffe import CAFFE
from .check import check
from .dpu import DPU
from .nnie import NNIE
from .opencv import OPENCV
from .placement import Segment, segments
from .substitutions import SUBSTITUTIONS, Substitution, with_substitutions
from .target import Target

TARGETS = {target.name: target for target in (CAFFE, OPENCV, DPU, NNIE)}

__all__ = [
    "SUBSTITUTIONS",
    "TARGETS",
    "Segment",
    "Substitution",
    "Target",
    "check",
    "find_target",
    "segments",
    "with_substitutions",
]


def find_target(name: object, optimize: bool = False) -> Target:
    if not isinstance(name, str) or name not in TARGETS:
        raise ExportError(f"Unknown target {name!r}. Choose one of: {', '.join(TARGETS)}.")
    target = TARGETS[name]
    return target.tuned if optimize and target.tuned else target
