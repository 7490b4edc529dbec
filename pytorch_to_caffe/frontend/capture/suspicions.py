"""Looks for what one trace cannot show: state, other threads, and a model that notices the export.

The first pass only collects signs. The model runs again only if there is one.
"""

from __future__ import annotations

import random
import types
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from torch import Tensor

from ...ambient import finish
from ...diagnostics import THE_MODEL, Blocker, Origin
from . import counters, refusals
from .comparison import Comparison, relative_error
from .interception import wrapped_names
from .model_state import ModelState
from .probes import other_inputs, telling_inputs
from .sizes import watching_sizes
from .snapshot import Snapshot
from .trace import Trace
from .tracer import Pass, Tracer

_MAX_DELAY = 32  # calls that an input may spend in a queue before it reaches the output
_TOLERANCE = 2e-4


class Suspicions:
    """Watches the first pass for signs. Make it before that, and ask for ``blockers`` after."""

    def __init__(self, tracer: Tracer, state: ModelState, inputs: Sequence[Tensor]) -> None:
        self._tracer, self._state, self._inputs = tracer, state, inputs
        self._memory = tracer.recorder.memory
        self._before = self._snapshot()
        self.found = self._before.found
        self._random_state = _random_state()
        self._writes = state.writes

    def blockers(self, first: Pass) -> list[Blocker]:
        """Test each suspicion. Afterwards it looks as if the model had run only once."""
        recorder = self._tracer.recorder
        tests = [
            (self._may_differ_next_time(), self._later_calls),
            (self._may_compare_functions(), self._without_wrappers),
            (recorder.untrue_answer is not None, self._as_the_user_runs_it),
        ]
        if not any(suspected for suspected, _ in tests):
            return []
        wanted = self._after = self._snapshot()
        try:
            for suspected, test in tests:
                if suspected and (blocker := test(first)):
                    wanted = self._before  # state in a closure or a global must not move on either
                    return [blocker]
            return []
        finally:
            finish(self._after.restore)
            finish(wanted.restore)

    def _snapshot(self) -> Snapshot:
        return Snapshot(self._state.roots, through_code=True)

    def _may_differ_next_time(self) -> bool:
        known = [*(data for _, data in self._before.tensors), *self._state.weights]
        return (
            self._memory.holds_activations()
            or self._memory.met_others_than(known)
            or self._state.writes > self._writes
            or self._tracer.recorder.used_threads is not None
            or self.found.has_hidden_state
            or next(self._before.changes(), None) is not None
            or _random_state() != self._random_state
        )

    def _may_compare_functions(self) -> bool:
        """Whether the model has both a wrapper and its function, which ``is`` tells apart."""
        found = self.found
        own = (f.__name__ for f in found.functions if type(f) is types.FunctionType)
        is_handed_functions = self._tracer.recorder.met_subclass or "__torch_function__" in own
        holds_function = not found.names.isdisjoint(wrapped_names(found.functions))
        return is_handed_functions or holds_function or found.may_test_functions

    def _later_calls(self, first: Pass) -> Blocker | None:
        """Trace on with other inputs. Each trace must be the same as the one before."""
        if _is_reported(refusals.CHANCE.reason, first.trace):
            return None
        recorder, previous, outsiders = self._tracer.recorder, first.trace, self._memory.outsiders
        for trace, is_next_call in self._later_traces(first.trace):
            if trace is None:
                return refusals.STATE.at(recorder.latest_origin or THE_MODEL)
            origin = Comparison(previous, trace).first_difference()
            if is_next_call:
                origin = origin or _new_finding(first.trace, trace)
            if recorder.used_threads and self._memory.outsiders > outsiders:
                origin = origin or recorder.used_threads
            if origin and recorder.used_threads:
                reported = _is_reported(refusals.OTHER_THREAD.reason, first.trace)
                return None if reported else refusals.OTHER_THREAD.at(recorder.used_threads)
            if origin:
                return refusals.STATE.at(origin)
            previous = trace
        return None

    def _later_traces(self, first: Trace) -> Iterator[tuple[Trace | None, bool]]:
        """Yield the next calls' traces, then some from far ahead. None means no evidence."""
        # Values that Python has seen would make other inputs differ, for a reason that is known.
        choices = [self._inputs]
        if not first.blockers and not first.kept_branches:
            choices.insert(0, other_inputs(self._inputs))
        earlier = self._after
        counts = counters.counts(earlier, self._memory.is_activation)
        for _ in range(_MAX_DELAY):
            held = self._activations_in(earlier)
            while (trace := self._trace(choices[0])) is None and len(choices) > 1:
                del choices[0]  # the other inputs were outside the model's domain
            yield trace, True
            now = self._snapshot()
            if now.size > earlier.size or self._activations_in(now) <= held:
                break  # no queue of a fixed length is filling up
            earlier = now
        else:
            yield None, True  # an input may still be on its way to the output
        moving = counters.Counters(now, counts, counters.counts(now, self._memory.is_activation))
        if moving.tensors:  # as activations, they show wherever they could matter at any count
            for tensor in moving.tensors:
                self._tracer.recorder.new_activation(tensor)
            yield self._trace(choices[0]), True
        for _ in moving.skips():
            for _ in range(2):  # a count may be read before or after it goes up
                with watching_sizes(moving.watch_length):
                    trace = self._trace(choices[0])
                if trace:  # the made-up counts may be impossible ones
                    yield trace, False

    def _activations_in(self, snapshot: Snapshot) -> int:
        return sum(self._memory.is_activation(data) for _, data in snapshot.tensors)

    def _trace(self, inputs: Sequence[Tensor], wrap_functions: bool = True) -> Trace | None:
        with suppress(Exception):
            return self._tracer.record(inputs, wrap_functions).trace
        return None

    def _without_wrappers(self, first: Pass) -> Blocker | None:
        # A scratch buffer holds what the latest pass left, so compare with a pass just before.
        wrapped = self._trace(self._inputs) if self._memory.holds_activations() else first.trace
        bare = self._trace(self._inputs, wrap_functions=False)
        origin = Comparison(wrapped, bare).first_difference() if wrapped and bare else THE_MODEL
        return refusals.COMPARES_FUNCTIONS.at(origin) if origin else None

    def _as_the_user_runs_it(self, first: Pass) -> Blocker | None:
        """Compare values with an unpatched run. Other answers rightly give other operators."""
        blocker = self._tracer.recorder.untrue_answer
        if blocker is None or _is_reported(blocker.reason, first.trace):
            return None
        self._state.save_tensors()
        choices = [self._inputs]
        if not first.trace.kept_branches:
            choices.insert(0, telling_inputs(self._inputs))
        for inputs in choices:
            try:
                is_example = all(a is b for a, b in zip(inputs, self._inputs, strict=True))
                traced = first if is_example else self._tracer.record(inputs)
                return None if self._agrees(traced, inputs) else blocker
            except Exception as error:
                failure = f"{type(error).__name__}: {error}"
        first.trace.warnings.append(
            f"{blocker.origin} tells the model that it is being exported. Otherwise the "
            f"model fails ({failure}), so the two ways could not be compared."
        )
        return None

    def _agrees(self, traced: Pass, inputs: Sequence[Tensor]) -> bool:
        expected = self._tracer.forward.run(inputs)
        error = relative_error(traced.outputs, expected)
        if error <= _TOLERANCE:
            return True
        # Untrained weights can amplify rounding. The response to a tiny change shows how much.
        nudged = [t * (1 + 1e-6) if t.is_floating_point() else t for t in inputs]
        return error < 10 * relative_error(self._tracer.forward.run(nudged), expected)


def _is_reported(reason: str, trace: Trace) -> bool:
    return any(blocker.reason is reason for blocker in trace.blockers)


def _new_finding(first: Trace, later: Trace) -> Origin | None:
    """Find a place where only the later pass was blocked, or showed Python a value."""

    def places(trace: Trace) -> dict[Any, Origin]:
        origins = [*(blocker.origin for blocker in trace.blockers), *trace.kept_branches]
        return {(origin.file, origin.line): origin for origin in origins}

    known = places(first)
    return next((origin for place, origin in places(later).items() if place not in known), None)


def _random_state() -> Any:
    """Read Python's and NumPy's state. PyTorch's own random operators are seen in the trace."""
    state: Any = np.random.get_state(legacy=False)["state"]
    return random.getstate(), [np.asarray(part).tobytes() for part in state.values()]
