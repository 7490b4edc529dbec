"""The first two stages: from a model to a graph that knows no target."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from torch import nn

from ...data.meaning import Meanings
from ...diagnostics import Blocker, Code, ExportError, as_list
from ...frontend.capture import Program, Trace
from ...frontend.convert.driver import convert
from ...frontend.convert.extend import conversions_with
from ...frontend.convert.registry import Conversions
from ...frontend.dequantize import dequantize, dequantizing, keep_only_clipping
from ...ir import Graph, Substitution
from ...passes.substitute import Allowed
from ...targets import find_target
from ...targets.substitutions import all_substitutions
from ...tasks import find_task
from ..options import Options
from .advice import Trial, with_stops


class Converted(NamedTuple):
    """A model as a graph. Its weights are still the model's own memory."""

    trace: Trace
    graph: Graph
    blockers: list[Blocker]
    substitutions: list[Substitution]

    def refuse_if_blocked(self, later: Iterable[Blocker] = (), trial: Trial | None = None) -> None:
        """Raise one error that lists the blockers of every stage, if there are any.

        ``trial`` tells whether the target would take the part before them.
        """
        noticed = {
            blocker.origin for blocker in self.trace.blockers if blocker.code is not Code.STATE
        }
        others = [b for b in [*self.blockers, *later] if b.origin not in noticed]
        if blockers := self.trace.blockers + others:
            raise ExportError.listing(with_stops(self.graph, self.trace, blockers, trial))


class Frontend:
    """A model with its example, ready to be captured and converted."""

    def __init__(
        self, model: nn.Module, args: Any, kwargs: dict[str, Any] | None, options: Options
    ) -> None:
        self._conversions = conversions_with(options.converters)
        self.options = options
        stops = as_list(options.stop_at)
        self.program = Program(model, args, kwargs, self._conversions, stops, options.keep_branches)
        self.target = find_target(options.target)
        self.task = None if options.task is None else find_task(options.task)
        names = as_list(options.substitute)
        self.allowed = Allowed.parse(names, all_substitutions(self.target) if names else [])
        self.name = type(self.program.model).__name__ if options.name is None else options.name
        if not isinstance(self.name, str):
            raise ExportError(f"The net's name must be a string, not {type(self.name).__name__}.")

    @contextmanager
    def converted(
        self, inside: Meanings | None = None, zero_weights: bool = False
    ) -> Iterator[Converted]:
        """Capture one pass and convert it. Copy the graph's weights before the block ends.

        The inputs in ``inside`` get their preprocessing in front.
        """
        with self.program.captured(zero_weights=zero_weights) as trace:
            example = self.program.example.tensors
            conversions: Conversions = self._conversions
            made: list[Substitution] = []
            if self.allowed.dequantize:
                (trace, made), conversions = dequantize(trace), dequantizing(conversions)
            graph, blockers = convert(trace, conversions, example, inside or {})
            if made:
                keep_only_clipping(graph, self.target.is_chip)
            yield Converted(trace, graph, blockers, made)
