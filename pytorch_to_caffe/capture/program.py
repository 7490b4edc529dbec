"""A model with its example inputs, seen as a function from tensors to tensors."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import fields, is_dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from ..diagnostics import THE_MODEL, Blocker, ExportError, Message, Origin, Setting
from . import refusals
from .example import Example
from .interception import intercepting
from .model_state import ModelState, StateGuard, borrowed, needs_float32
from .recorder import Observer, Recorder
from .scope import Scope
from .torch_private import tree_leaves, uncompiled, whole_operators
from .trace import Trace


class Program:
    """Its outputs are the model's, or those of the ``stop_at`` modules."""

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
        self.modules = dict(self.model.named_modules())
        self._rules = rules
        self._stops = [self._stop_module(path) for path in stop_at]
        self._keep_branches = keep_branches
        weights = [*self.model.parameters(), *self.model.buffers()]
        _check_weights(weights)
        self.bytes_to_convert = sum(4 * w.numel() for w in weights if needs_float32(w))
        """What a pass spends on float32 copies of weights that have another precision."""
        self._device = weights[0].device if weights else torch.device("cpu")
        self._check_signature()

    @contextmanager
    def captured(
        self,
        inputs: Sequence[Tensor] | None = None,
        observer: Observer | None = None,
        hollow: bool = False,
    ) -> Iterator[Trace]:
        """Trace one pass. The trace refers to the model's weights, so use it inside the block."""
        inputs = inputs or self.example.tensors
        with borrowed(self.model, hollow) as state:
            trace = self._record(state, inputs, observer)
            yield trace
            if observer is None and state.tensors_changed():
                self._refuse_memory(state, inputs)

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """What PyTorch computes, with nothing recorded."""
        with borrowed(self.model) as state:
            return self._run_guarded(state, inputs)

    def _record(
        self, state: ModelState, inputs: Sequence[Tensor], observer: Observer | None
    ) -> Trace:
        recorder = Recorder(
            Scope(self.model), self._rules, state.before_write, self._keep_branches, observer
        )
        trace, copies = recorder.trace, self._copies(inputs)
        trace.inputs = [recorder.new_activation(tensor) for tensor in copies]
        findings: list[list[Any]] = [trace.blockers, trace.kept_branches, trace.along_batch]
        at_last_stop: list[int] = []

        def on_stop() -> None:
            at_last_stop[:] = map(len, findings)

        try:
            with (
                intercepting(recorder, filter(_is_function, self._rules)),
                whole_operators(),
                recorder.active(),
            ):
                leaves = self._forward(copies, on_stop)
            for found, count in zip(findings, at_last_stop, strict=False):
                del found[count:]  # what came later cannot have steered the exported part
            outputs = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
            recorder.notice_outside_work(outputs)
            trace.outputs = recorder.read(outputs)
        except NotImplementedError as error:  # how older PyTorch meets control flow in a mode
            if trace.blockers:
                raise ExportError.listing(trace.blockers) from error
            raise
        finally:
            recorder.memory.close()
        trace.blockers = [*map(self._with_observer_hint, trace.blockers), *self._scripted_escapes()]
        trace.warnings += [
            f"The model also returns a {type(leaf).__name__}, which is no tensor and is left out."
            for leaf in leaves
            if leaf is not None and not isinstance(leaf, Tensor)
        ]
        if not outputs:
            trace.blockers.append(refusals.NO_OUTPUT.at(THE_MODEL))
        return trace

    def _run_guarded(self, state: ModelState, inputs: Sequence[Tensor]) -> list[Tensor]:
        copies = self._copies(inputs)
        with intercepting(None), StateGuard(state).active():
            leaves = self._forward(copies, lambda: None)
        return [leaf.cpu().clone() for leaf in leaves if isinstance(leaf, Tensor)]

    def _forward(self, inputs: list[Tensor], on_stop: Callable[[], None]) -> list[Any]:
        reached: dict[nn.Module, list[Tensor]] = {module: [] for module in self._stops}

        def keep(module: nn.Module, _: Any, output: Any) -> None:
            # Copies, because later code may change the originals in place.
            reached[module] += [t.clone() for t in _leaves(output) if isinstance(t, Tensor)]
            on_stop()

        with ExitStack() as hooks, torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            for module in reached:
                hooks.enter_context(module.register_forward_hook(keep))
            args, kwargs = self.example.nest(inputs)
            returned = self.model(*args, **kwargs)
        for path, module in self.modules.items():
            if reached.get(module) == []:
                raise _bad_stop(f"names {path!r}, which never ran or returned no tensor.")
        return _leaves(list(reached.values()) if reached else returned)

    def _refuse_memory(self, state: ModelState, inputs: Sequence[Tensor]) -> None:
        """The model stored tensors. A cache is harmless; a memory of earlier inputs is not."""
        first = self._run_guarded(state, inputs)
        self._run_guarded(state, [t * 0.5 + 0.25 if t.is_floating_point() else t for t in inputs])
        for before, after in zip(first, self._run_guarded(state, inputs), strict=False):
            if before.shape != after.shape or not torch.allclose(before, after, equal_nan=True):
                raise ExportError.listing([refusals.STATE.at(THE_MODEL)])

    def _with_observer_hint(self, blocker: Blocker) -> Blocker:
        """A fake-quantise module that still observes branches on its input's range."""
        path = blocker.origin.module
        owners = self.modules[path], self.modules[path.rpartition(".")[0]]
        observing = any(hasattr(module, "observer_enabled") for module in owners)
        return replace(blocker, remedy=refusals.STOP_OBSERVERS) if observing else blocker

    def _scripted_escapes(self) -> list[Blocker]:
        """TorchScript's ``tolist`` reads memory directly, so neither level of capture sees it."""
        return [
            refusals.ESCAPE.at(Origin("tolist", "Tensor.tolist", path))
            for path, module in self.modules.items()
            if isinstance(module, torch.jit.ScriptModule)
            and isinstance(getattr(module, "forward", None), torch.ScriptMethod)
            and "prim::tolist" in str(module.inlined_graph)
        ]

    def _copies(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        return [t.to(self._device if t.is_cpu else t.device, copy=True) for t in inputs]

    def _stop_module(self, path: str) -> nn.Module:
        try:
            module = self.model.get_submodule(path)
        except (AttributeError, TypeError):
            raise _bad_stop(
                f"names {path!r}, which is no module. Use a path from named_modules()."
            ) from None
        if isinstance(module, torch.jit.ScriptModule):
            raise _bad_stop(f"cannot see {path!r}, which is scripted. Use the eager model.")
        return module

    def _check_signature(self) -> None:
        if inspect.ismethod(self.model.forward):
            args, kwargs = self.example.nest(self.example.tensors)
            signature = inspect.signature(self.model.forward, follow_wrapped=False)
            try:
                signature.bind(*args, **kwargs)
            except TypeError as error:
                raise ExportError(
                    Message(
                        f"The example does not fit forward({', '.join(signature.parameters)}): "
                        f"{error}. Give each of its inputs in ",
                        Setting("args"),
                        ".",
                    )
                ) from None


def _bad_stop(problem: str) -> ExportError:
    return ExportError(Message(Setting("stop_at"), " ", problem))


def _leaves(nested: Any) -> list[Any]:
    """Also those inside dataclasses, which PyTorch takes for leaves themselves."""
    found = []
    for leaf in tree_leaves(nested):
        opened = is_dataclass(leaf) and not isinstance(leaf, type)
        found += _leaves([getattr(leaf, part.name) for part in fields(leaf)]) if opened else [leaf]
    return found


def unwrapped(model: nn.Module) -> nn.Module:
    """The module inside ``DataParallel`` and ``torch.compile`` wrappers."""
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


def _is_function(key: Hashable) -> bool:
    return callable(key) and not (isinstance(key, type) and issubclass(key, nn.Module))
