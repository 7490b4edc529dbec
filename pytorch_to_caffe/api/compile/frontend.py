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
from ...importer import CONVERTERS, CaffeModel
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
        self._conversions = conversions_with({**CONVERTERS, **(options.converters or {})})
        self.options = options
        stops = as_list(options.stop_at)
        self.program = Program(model, args, kwargs, self._conversions, stops, options.keep_branches)
        self.target = find_target(options.target)
        self._loaded = model if isinstance(model, CaffeModel) else None
        own_task = self._loaded.task if self._loaded and not stops else None
        self.task = own_task if options.task is None else find_task(options.task)
        names = as_list(options.substitute)
        self.allowed = Allowed.parse(names, all_substitutions(self.target) if names else [])
        own_name = self._loaded.net_name if self._loaded else type(self.program.model).__name__
        self.name = own_name if options.name is None else options.name
        if not isinstance(self.name, str):
            raise ExportError(f"The net's name must be a string, not {type(self.name).__name__}.")

    def keys(self, trace: Trace) -> list[str | None]:
        """Suggest a name for each input and then each output. A loaded net keeps its own."""
        if not self._loaded:
            return [*trace.input_names, *trace.output_names] if self.options.name_by_keys else []
        pairs = zip(trace.input_names, self._loaded.input_shapes, strict=False)
        outputs = [] if self.options.stop_at else self._loaded.output_names
        return [*(key or name for key, name in pairs), *outputs]

    def warnings(self) -> Iterator[str]:
        """Tell of preprocessing that a loaded net's data layer did, and that nothing does now."""
        found = self._loaded.transformations if self._loaded and not self.options.preprocess else {}
        for name, done in found.items():
            yield f"The net takes {name!r} as its data layer gave it ({done}), and not pixels."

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
