"""A model with its example inputs, seen as a function from tensors to tensors."""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from ...diagnostics import Blocker, ExportError, Message, Origin, Setting
from ...torch_private import registered_weights, uncompiled
from . import batch, refusals
from .chance import watching_chance
from .example import Example
from .model_state import ModelState, borrowed, needs_float32
from .recorder import Observer, Recorder
from .scope import Scope, module_paths
from .stops import Stops
from .suspicions import Suspicions
from .trace import Trace
from .tracer import Forward, Tracer
from .weights_read import weights_read


class Program:
    """Traces or runs a model. Its outputs are the model's, or those of the ``stop_at`` modules."""

    def __init__(
        self,
        model: nn.Module,
        args: Any,
        kwargs: dict[str, Any] | None,
        rules: Collection[Hashable],
        stop_at: Sequence[str] = (),
        keep_branches: bool = False,
    ) -> None:
        self.model = unwrapped(model)
        self.example = Example(args, kwargs)
        self.modules = module_paths(self.model)
        """Each module by its path. A shared module is there under each of its paths."""
        self.stops = Stops(self.modules, stop_at)
        self.weights_read: frozenset[str] = frozenset()
        """The parameters and buffers that the example's trace needs, named as in ``state_dict``."""
        self._rules = rules
        self._keep_branches = keep_branches
        named = (pair for module in self.modules.values() for pair in registered_weights(module))
        weights = list({id(weight): weight for _, weight in named}.values())
        _check_weights(weights)
        self.bytes_to_convert = sum(4 * w.numel() for w in weights if needs_float32(w))
        """What a pass spends on float32 copies of weights that have another precision."""
        first = next(self.model.parameters(), weights[0] if weights else None)
        device = torch.device("cpu") if first is None else first.device
        self._forward = Forward(self.model, self.example, self.stops, device)
        self._outline: list[Any] | None = None
        self._batch_answer: list[Origin | None] = []  # empty until it is asked for
        self._written: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()
        self._check_signature()

    @contextmanager
    def captured(
        self,
        inputs: Sequence[Tensor] | None = None,
        observer: Observer | None = None,
        zero_weights: bool = False,
    ) -> Iterator[Trace]:
        """Trace one pass. The trace refers to the model's weights, so use it inside the block.

        A pass with an ``observer`` is only for looking at values, and is not checked for state.
        With ``zero_weights``, matrices that would need a float32 copy are zeros of no size.
        """
        tensors = inputs or self.example.tensors
        with self._borrowed(zero_weights) as state:
            with self._tracer(state, observer) as tracer:
                if observer:
                    trace = tracer.record(tensors).trace
                else:
                    trace = self._checked(tracer, state, tensors)
            if observer is None and inputs is None:
                live = trace.live_nodes()
                self._outline = batch.outline(live)
                self.weights_read = weights_read(self.modules, trace, live, state.read_aside)
            yield trace

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Run the model as its user does in float32 and eval mode, with nothing patched."""
        with self._borrowed() as state:
            state.save_tensors(also=self._written)
            return self._forward.run(inputs)

    def batch_fixed_by(self) -> Origin | None:
        """Return the call that ties the model to the example's batch size, or None.

        The first use traces the model at other sizes. If the model no longer makes the calls
        that were exported, there is no evidence, and the answer is the model itself.
        """
        if not self._batch_answer:
            with self._borrowed() as state, self._tracer(state) as tracer:
                origin = batch.what_fixes_batch(tracer, self._outline)
            self._batch_answer = [origin]
        return self._batch_answer[0]

    def _borrowed(self, zero_weights: bool = False) -> AbstractContextManager[ModelState]:
        return borrowed(self.model, self.example.objects, zero_weights)

    @contextmanager
    def _tracer(self, state: ModelState, observer: Observer | None = None) -> Iterator[Tracer]:
        recorder = Recorder(Scope(self.modules), self._rules, state, self._keep_branches, observer)
        try:
            yield Tracer(self._forward, recorder, self._rules)
        finally:
            recorder.memory.close()

    def _checked(self, tracer: Tracer, state: ModelState, inputs: Sequence[Tensor]) -> Trace:
        suspicions = Suspicions(tracer, state, inputs)
        with watching_chance(tracer.recorder, suspicions.found):
            first = tracer.record(inputs)
        self._written.update(state.saved_storages)
        found = [*first.trace.blockers, *self._scripted_escapes(), *self.example.blockers]
        found += suspicions.blockers(first)
        first.trace.blockers = list(map(self._with_observer_hint, found))
        return first.trace

    def _with_observer_hint(self, blocker: Blocker) -> Blocker:
        """Give a fake-quantise module that still observes its own way out."""
        path = blocker.origin.module
        owners = self.modules[path], self.modules[path.rpartition(".")[0]]
        observing = any(hasattr(module, "observer_enabled") for module in owners)
        return replace(blocker, remedy=refusals.STOP_OBSERVERS) if observing else blocker

    def _scripted_escapes(self) -> list[Blocker]:
        """Find TorchScript's ``tolist``, which reads memory where capture cannot see it."""
        return [
            refusals.ESCAPE.at(Origin("tolist", "Tensor.tolist", path))
            for path, module in self.modules.items()
            if isinstance(module, torch.jit.ScriptModule)
            and isinstance(getattr(module, "forward", None), torch.ScriptMethod)
            and "prim::tolist" in str(module.inlined_graph)
        ]

    def _check_signature(self) -> None:
        if inspect.ismethod(self.model.forward):
            args, kwargs = self.example.nest(self.example.tensors)
            signature = inspect.signature(self.model.forward, follow_wrapped=False)
            try:
                signature.bind(*args, **kwargs)
            except TypeError as error:
                misfit = f"The example does not fit forward({', '.join(signature.parameters)})"
                message = Message(
                    f"{misfit}: {error}. Give each of its inputs in ", Setting("args"), "."
                )
                raise ExportError(message) from None


def unwrapped(model: nn.Module) -> nn.Module:
    """Return the module inside ``DataParallel`` and ``torch.compile`` wrappers."""
    if not isinstance(model, nn.Module):
        raise ExportError(
            f"The model must be a torch.nn.Module, not {type(model).__name__}. Wrap a function in "
            "a module, and load a state dict into its model first."
        )
    parallel = isinstance(model, (nn.DataParallel, nn.parallel.DistributedDataParallel))
    inner = model.get_submodule("module") if parallel else uncompiled(model)
    return model if inner is model else unwrapped(inner)


def _check_weights(weights: list[Tensor]) -> None:
    if any(map(nn.parameter.is_lazy, weights)):
        raise ExportError("The model has lazy modules with no weights yet. Run it once first.")
    if any(weight.is_meta for weight in weights):
        raise ExportError("The model's weights are on the meta device. Load real ones first.")
