"""What an export can be asked for.

Each option is declared here once. The signature of ``export`` and the command's flags follow from
these fields. Nothing here imports PyTorch, so that ``--help`` is quick.
"""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from ..data.limits import gathered
from ..diagnostics import Flag

if TYPE_CHECKING:
    from ..data.loading import Data
    from ..data.preprocess import Preprocessing
    from ..targets import Target
    from ..tasks import Task

F = TypeVar("F", bound=Callable[..., Any])


def option(default: Any, help: str, *flags: str, metavar: str = "", repeated: bool = False) -> Any:
    flag = Flag(flags, metavar or None, repeated) if flags else None
    return dataclasses.field(default=default, metadata={"help": help, "flag": flag})


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keyword arguments of ``export`` and ``trans_net``."""

    name: str | None = option(
        None, "the net's name; by default the model's class name", "--name", metavar="NAME"
    )
    target: str | Target = option(
        "caffe", "the reader that the files are for", "-t", "--target", metavar="TARGET"
    )
    input_names: Sequence[str] | None = option(
        None, "a name for each input blob", "--input-name", metavar="NAME", repeated=True
    )
    output_names: Sequence[str] | None = option(
        None, "a name for each output blob", "--output-name", metavar="NAME", repeated=True
    )
    name_by_keys: bool = option(
        False, "name blobs after keyword inputs and the keys of dict outputs", "--name-by-keys"
    )
    optimize: bool = option(True, "fold and merge layers where that keeps the values", "--optimize")
    stop_at: Sequence[str] = option(
        (),
        "modules, or patterns such as head.*, whose results become the outputs",
        "--stop-at",
        metavar="MODULE",
        repeated=True,
    )
    keep_branches: bool = option(
        False,
        "freeze what Python decided from the example's values, instead of refusing",
        "--keep-branches",
    )
    converters: Mapping[Any, Callable[..., Any]] | None = option(
        None, "converters for this export alone"
    )
    preprocess: Preprocessing | None = option(
        None, "scaling and channel order, put in front of the images; or a list, by input"
    )
    substitute: Sequence[str] = option(
        (),
        "replacements that change values, by name",
        "--substitute",
        metavar="NAME",
        repeated=True,
    )
    calibration: Data | None = option(
        None,
        "images or tensors like those that the chip will see, to fit and to calibrate on",
        "--calibration",
        metavar="PATH",
    )
    task: str | Task | None = option(
        None,
        "what the outputs mean: classify, segment, detect, text or embed; perhaps with settings, "
        "as in detect:layout=yolov5,score=0.25",
        "--task",
        metavar="TASK",
    )
    state: Mapping[str, str] | Sequence[str] | None = option(
        None,
        "an input, and the output that feeds it in the next frame",
        "--state",
        metavar="INPUT=OUTPUT",
        repeated=True,
    )
    tune_int8: bool | None = option(
        None,
        "choose weights that lose less in the chip's INT8; needs calibration, and with that it is "
        "deploy's default",
        "--tune-int8",
    )

    def __post_init__(self) -> None:
        if isinstance(self.calibration, Iterator):  # such as a glob; several stages read it
            object.__setattr__(self, "calibration", gathered(self.calibration))


OPTIONS = {field.name: field for field in dataclasses.fields(Options)}


def takes_options(function: F) -> F:
    """Show a function's ``**options`` one by one, in its signature and in its docstring."""
    signature = inspect.signature(function)
    *own, _ = signature.parameters.values()
    options = inspect.signature(Options).parameters.values()
    function.__signature__ = signature.replace(parameters=[*own, *options])  # type: ignore[attr-defined]
    lines = (f"    {name}: {field.metadata['help']}" for name, field in OPTIONS.items())
    function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Options:", *lines])
    return function
