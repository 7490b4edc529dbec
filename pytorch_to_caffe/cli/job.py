"""A loaded model with its inputs, exported and verified as the flags say."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from .. import runtimes
from ..api.compile import Frontend
from ..api.compile.task import require_model_share
from ..api.export import Export, export
from ..api.options import Options
from ..api.result import Result
from ..data.arrays import read_samples
from ..data.paths import names_images
from ..data.photographs import Photographs
from ..data.preprocess import Preprocess, Preprocessing
from ..diagnostics import ExportError, Message, VerificationError
from ..estimate.gate import check_limit
from ..passes.substitute import Allowed
from ..pytorch_to_caffe import trans_net
from ..quantize.accuracy.gate import why_no_simulation, why_no_verdict
from ..targets import Target, find_target
from ..targets.substitutions import all_substitutions
from ..tasks import find_task
from ..verify import Verification
from ..verify.chain import modest_limits
from . import declared, paths
from .forward import forward_explained
from .imports import long_lived
from .loading import load_caffe_model, load_inputs, load_metric, load_model, load_weights
from .parser import UsageError
from .terminal import Step

R = TypeVar("R", bound=Result)


class Job:
    def __init__(self, flags: Namespace, step: Step) -> None:
        self.flags, self._step = flags, step
        with _as_misuse():
            self.preprocess = _preprocess(flags)
            self.target = find_target(flags.target or Options.target)
            if flags.substitute:
                Allowed.parse(flags.substitute, all_substitutions(self.target))
            _check_runtime(getattr(flags, "runtime", None))
            check_int8_flags(flags, self.target)
            check_limit(getattr(flags, "max_ms", None), self.target)
        self.metric = metric_of(flags)
        step(f"Loading {flags.model}")
        is_caffe = paths.names_caffe_files(flags)
        with long_lived():
            if is_caffe:
                self.model = load_caffe_model(flags.model, flags.weights)
            else:
                self.model = load_model(flags.model, flags.model_key, flags.trust)
        model = self.model
        self.inputs = load_inputs(flags.input or [], model.keywords, self.preprocess, model.shapes)
        self.weights = None
        if flags.weights and not is_caffe:
            step(f"Loading {flags.weights}")
            self.weights = load_weights(
                self.model.module,
                flags.weights,
                flags.weights_key,
                flags.trust,
                flags.allow_surplus_keys,
            )
        if getattr(flags, "min_agreement", None) and not flags.task:
            self._require_share()

    def export(self, **instead: Any) -> Export:
        """Export the model as one net. ``instead`` overrides flags."""
        flags = Namespace(**vars(self.flags) | instead)
        return self.run(trans_net if flags.classic_names else export, "Exporting", flags)

    def export_or_deploy(self) -> Result:
        """Export the model if it is one net that the target's tools take, or else split it."""
        try:
            if not self.target.why_not_caffe():
                return self.export()
        except ExportError as error:
            if not error.blockers:
                raise
        from ..api.deploy import deploy  # slow to import

        return self.run(deploy, "Splitting")

    def run(self, function: Callable[..., R], doing: str, flags: Namespace | None = None) -> R:
        """Call ``export``, or a function that takes the same, as the flags say."""
        flags = flags or self.flags
        self._step(f"{doing} {self.model.name} for {self.target.name}")
        options = {
            "kwargs": self.inputs.kwargs,
            "input_names": self.inputs.blob_names,
            "preprocess": None if flags.preprocess_outside else self._preprocessing(),
            **declared.given(flags, Options),
            "target": self.target,
        }
        if function is not trans_net:
            options.setdefault("name", self.model.name)
        if flags.calibration:
            options["calibration"] = self.data([flags.calibration])
        with forward_explained(self.model.module, self.inputs):
            result = function(self.model.module, self.inputs.args, **options)
        if self.weights and (program := result._model.program):
            self.weights.require(program.weights_read)
        return result

    def verify(self, result: Result, **where: Any) -> Verification:
        """Verify as the flags say. ``where`` names the files, the dumps or the folder."""
        flags, samples = self.flags, self._samples()
        runtime = flags.runtime or runtimes.default_runtime(self.target)
        self._step(f"Verifying ({'dumps' if where.get('dumps') else runtime})")
        limits = dict(flags.max_change)
        usual = modest_limits(result._plan, flags.command != "verify" and self.simulates(result))
        own = [s for s in samples if isinstance(s, tuple)] if isinstance(samples, list) else []
        try:
            with forward_explained(self.model.module, self.inputs, own):
                return result.verify(
                    runtime,
                    samples=samples,
                    tolerance=flags.tolerance,
                    max_change=limits.get("", usual | limits),
                    check=False,
                    **where,
                )
        except VerificationError as error:
            if flags.command == "verify":
                raise
            way_out = "\nNothing was written. To go on unchecked, pass --no-verify."
            raise VerificationError(Message(error.message, way_out)) from error

    def simulates(self, result: Result) -> bool:
        """Tell whether INT8 is simulated. With ``--calibration`` it is, where that can be done."""
        flags = self.flags
        is_asked = flags.simulate_int8 or flags.min_agreement or flags.metric
        can = flags.calibration and not why_no_verdict(result._plan, self.target.int8())
        return flags.simulate_int8 is not False and bool(is_asked or can)

    def data(self, texts: Sequence[str]) -> Any:
        """Make the library's ``data`` of the files and folders that a flag names."""
        items: list[Any] = []
        is_stream = bool(self.flags.state)  # its files hold no state, so the library reads them
        names, example = [x.name for x in self.inputs], [x.tensor for x in self.inputs]
        for path in map(Path, texts):
            items += (
                [path] if is_stream or names_images(path) else read_samples(path, example, names)
            )
        if self.flags.preprocess_outside and (preprocess := self._preprocessing()):
            return Photographs(items, preprocess)
        is_one_path = len(items) == 1 and isinstance(items[0], Path)
        return items[0] if is_one_path else items  # a manifest can record a path

    def _preprocessing(self) -> Preprocessing | None:
        chosen, count = self.flags.pixel_inputs, len(list(self.inputs))
        if not chosen:
            return self.preprocess
        if not self.preprocess or max(chosen) > count:
            raise UsageError(
                f"--pixel-inputs needs the preprocessing flags, and numbers to {count}."
            )
        return [self.preprocess if number in chosen else None for number in range(1, count + 1)]

    def _require_share(self) -> None:
        """Refuse a bar that no output gives a share for, before the long work."""
        flags, module = self.flags, self.model.module
        options = Options(stop_at=flags.stop_at or (), keep_branches=bool(flags.keep_branches))
        with forward_explained(module, self.inputs):
            frontend = Frontend(module, self.inputs.args, self.inputs.kwargs, options)
            require_model_share(frontend)

    def _samples(self) -> Any:
        if not (given := self.flags.samples):
            return None
        return int(given[0]) if given[0].isdecimal() else self.data(given)


def check_int8_flags(flags: Namespace, target: Target) -> None:
    """Refuse a task that is wrongly written, and a simulation that the target cannot have."""
    names = "simulate_int8", "min_agreement", "metric", "worst_samples"
    asked = (getattr(flags, name, None) for name in names)
    if any(asked) and (reason := why_no_simulation(target.int8(), target.name)):
        raise UsageError(f"INT8 cannot be simulated. {reason}")
    if flags.task:
        with _as_misuse():
            find_task(flags.task)


def metric_of(flags: Namespace) -> Callable[..., Any] | None:
    return load_metric(flags.metric) if getattr(flags, "metric", None) else None


@contextmanager
def _as_misuse() -> Iterator[None]:
    """Report a value that the library refuses as a wrong command line."""
    try:
        yield
    except ExportError as error:
        raise UsageError(error.message) from None


def _preprocess(flags: Namespace) -> Preprocess | None:
    given = declared.given(flags, Preprocess)
    return Preprocess(**given) if given else None


def _check_runtime(name: str | None) -> None:
    if name and name not in runtimes.RUNTIMES:
        choices = ", ".join(runtimes.RUNTIMES)
        raise ExportError(f"--runtime has an invalid choice, {name!r}. Choose from: {choices}.")
