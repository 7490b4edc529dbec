"""A loaded model with its inputs, exported and verified as the flags say."""

from __future__ import annotations

import importlib.util
import itertools
from argparse import Namespace
from pathlib import Path
from typing import Any

from torch import Tensor

from ..api.export import export
from ..api.result import Export
from ..data.preprocess import Preprocess
from ..diagnostics import VerificationError
from ..pytorch_to_caffe import trans_net
from ..verify import Verification
from .failures import UsageError, forward_explained
from .loading import load_inputs, load_model, load_samples, load_weights
from .terminal import Step

_FRESH_SAMPLES = 2


class Job:
    def __init__(self, flags: Namespace, step: Step) -> None:
        self.flags, self._step = flags, step
        step(f"Loading {flags.model}")
        self.model = load_model(flags.model, flags.model_key, flags.trust)
        self.inputs = load_inputs(flags.input, self.model.keywords)
        self.weights = None
        if flags.weights:
            step(f"Loading {flags.weights}")
            self.weights = load_weights(
                self.model.module,
                flags.weights,
                flags.weights_key,
                flags.trust,
                flags.allow_surplus_keys,
            )

    def export(self, **instead: Any) -> Export:
        """``instead`` overrides flags."""
        flags = Namespace(**vars(self.flags) | instead)
        self._step(f"Exporting {self.model.name} for {flags.target}")
        module, args = self.model.module, self.inputs.args
        options = {
            "kwargs": self.inputs.kwargs,
            "target": flags.target,
            "input_names": flags.input_name or self.inputs.blob_names,
            "output_names": flags.output_name or None,
            "stop_at": flags.stop_at,
            "keep_branches": flags.keep_branches,
            "preprocess": _preprocess(flags),
            "substitute": flags.substitute,
        }
        options |= _given(name=flags.name, optimize=flags.optimize)
        with forward_explained(module, self.inputs):
            if flags.classic_names:
                return trans_net(module, args, **options)
            options.setdefault("name", self.model.name)
            return export(module, args, **options)

    def verify(self, result: Export, files: tuple[Path, Path] | None = None) -> Verification:
        flags, samples = self.flags, self._samples()
        has_opencv = flags.target == "opencv" and importlib.util.find_spec("cv2") is not None
        runtime = flags.runtime or ("opencv" if has_opencv else "builtin")
        self._step(f"Verifying ({'dumps' if flags.dumps else runtime})")
        try:
            with forward_explained(self.model.module, self.inputs):
                return result.verify(
                    runtime,
                    samples=samples,
                    tolerance=flags.tolerance,
                    files=files,
                    dumps=flags.dumps,
                    check=False,
                )
        except VerificationError as error:
            if flags.command == "verify":
                raise
            raise VerificationError(
                f"{error}\nNothing was written. To go on unchecked, pass --no-verify."
            ) from error

    def _samples(self) -> int | list[tuple[Tensor, ...]]:
        given = self.flags.samples
        if not any(text.isdecimal() for text in given):
            files = (load_samples(Path(text), self.inputs) for text in given)
            return list(itertools.chain.from_iterable(files)) or _FRESH_SAMPLES
        if len(given) > 1:
            raise UsageError("--samples takes one number, or files. Give one or the other.")
        return int(given[0])


def _preprocess(flags: Namespace) -> Preprocess | None:
    given = _given(scale=flags.scale, mean=flags.mean, std=flags.std, bgr=flags.bgr or None)
    return Preprocess(**given) if given else None


def _given(**options: Any) -> dict[str, Any]:
    """The rest keep the library's defaults."""
    return {name: value for name, value in options.items() if value is not None}
