"""A loaded model with its inputs, exported and verified as the flags say."""

from __future__ import annotations

import itertools
from argparse import Namespace
from pathlib import Path
from typing import Any

from torch import Tensor

from .. import runtimes
from ..api.export import export
from ..api.result import Export
from ..data.preprocess import Preprocess
from ..diagnostics import Message, VerificationError
from ..options import Options
from ..pytorch_to_caffe import trans_net
from ..verify import Verification
from . import declared
from .forward import forward_explained
from .loading import load_inputs, load_model, load_samples, load_weights
from .parser import UsageError
from .terminal import Step

_FRESH_SAMPLES = 2


class Job:
    def __init__(self, flags: Namespace, step: Step) -> None:
        self.flags, self._step = flags, step
        if (runtime := getattr(flags, "runtime", None)) and runtime not in runtimes.RUNTIMES:
            choices = ", ".join(runtimes.RUNTIMES)
            raise UsageError(
                f"--runtime has an invalid choice, {runtime!r}. Choose from: {choices}."
            )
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
        self._step(f"Exporting {self.model.name} for {flags.target or Options.target}")
        module, args = self.model.module, self.inputs.args
        options = {
            "kwargs": self.inputs.kwargs,
            "input_names": self.inputs.blob_names,
            "preprocess": _preprocess(flags),
            **declared.given(flags, Options),
        }
        with forward_explained(module, self.inputs):
            if flags.classic_names:
                return trans_net(module, args, **options)
            options.setdefault("name", self.model.name)
            return export(module, args, **options)

    def verify(self, result: Export, files: tuple[Path, Path] | None = None) -> Verification:
        flags, samples = self.flags, self._samples()
        runtime = flags.runtime or runtimes.default_runtime(result.target)
        self._step(f"Verifying ({'dumps' if flags.dumps else runtime})")
        own = () if isinstance(samples, int) else samples
        try:
            with forward_explained(self.model.module, self.inputs, own):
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
            way_out = "\nNothing was written. To go on unchecked, pass --no-verify."
            raise VerificationError(Message(error.message, way_out)) from error

    def _samples(self) -> int | list[tuple[Tensor, ...]]:
        given = self.flags.samples
        if not any(text.isdecimal() for text in given):
            files = (load_samples(Path(text), self.inputs) for text in given)
            return list(itertools.chain.from_iterable(files)) or _FRESH_SAMPLES
        return int(given[0])


def _preprocess(flags: Namespace) -> Preprocess | None:
    given = declared.given(flags, Preprocess)
    return Preprocess(**given) if given else None
