"""The readers of Caffe files. Each has a folder that holds all that is known of its vendor.

A target's folder is imported only when it is first used, and this module imports no PyTorch.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from ..diagnostics import ExportError
from ..diagnostics.typed import load_settings
from ..lazy import lazy_names

if TYPE_CHECKING:
    from .declared import Declaration
    from .target import Target

TARGETS = {
    "caffe": "Caffe",
    "opencv": "OpenCV",
    "dpu": "Dpu",
    "nnie": "Nnie",
    "rknn": "Rknn",
    "sophgo": "Sophgo",
    "mnn": "Mnn",
}
"""The one list: each target's name, which is also its folder, and its class."""

__all__ = ["TARGETS", "Target", "declare", "find_target"]
__all__ += TARGETS.values()

_HOMES = {cls: f".{folder}" for folder, cls in TARGETS.items()}
__getattr__ = lazy_names(__name__, {"Target": ".target", **_HOMES})


def __dir__() -> list[str]:
    return __all__


def find_target(target: object) -> Target:
    """Turn a target's name into its object. Settings may follow, as in ``"dpu:arch=B2304"``.

    The path of a ``.toml`` file gives the target that it declares. An object is kept.
    """
    if isinstance(target, (str, os.PathLike)) and os.fspath(target).lower().endswith(".toml"):
        from .declared import Declaration

        return _declared(Declaration.read(target))
    if isinstance(target, str) and target.partition(":")[0] in TARGETS:
        name, _, settings = target.partition(":")
        return load_settings(__getattr__(TARGETS[name]), settings, name)
    if isinstance(target, __getattr__("Target")):
        return target
    raise ExportError(
        f"Unknown target {target!r}. Choose one of: {', '.join(TARGETS)}, a .toml file, or an "
        "object such as pytorch_to_caffe.targets.Dpu()."
    )


def declare(name: str, **keys: Any) -> Target:
    """Make a target of your own. The keywords are the keys of its TOML file.

    ``declare("my_chip", base="nnie", without=["ELU"], limits={"kernel": 11})``
    """
    from .declared import Declaration

    return _declared(Declaration.of(name=name, **keys))


def _declared(declaration: Declaration) -> Target:
    from .declared import Declared

    if declaration.base.lower().endswith(".toml"):
        raise ExportError("A target's base must be a built-in target, and not another file.")
    return Declared(declaration, find_target(declaration.base))
