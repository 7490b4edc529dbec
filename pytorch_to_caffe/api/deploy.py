"""A deployment from end to end."""

from __future__ import annotations

import functools
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from ..capture import Program, float32_defaults
from ..capture.interpreter import collection_paused
from ..data.loading import load_samples
from ..data.samples import Samples
from ..deployment.advice import advice
from ..deployment.contents import Contents, forward_in
from ..deployment.feed import Feed, net_feed, vendor_feed
from ..deployment.manifest import recorded
from ..deployment.naming import blob_keys, name_values
from ..deployment.steps import normalizing_step, plan_of, step_names
from ..deployment.summary import step_rows
from ..deployment.verification import chain_of
from ..ir import Change, Graph, snapshot_weights, what_fixes_batch
from ..legalize import Rule, Substitution
from ..options import Options, takes_options
from ..partition import Part, Probe, Split, split
from ..targets import Target
from ..verify.samples import Trials
from . import stages
from .changes import Substituter
from .deployment import Deployment
from .export import _warnings
from .frontend import Frontend
from .part_program import PartProgram
from .result import Export

logger = logging.getLogger(__name__)


@takes_options
def deploy(
    model: nn.Module, args: Any, kwargs: dict[str, Any] | None = None, **options: Any
) -> Deployment:
    """Run ``model(*args, **kwargs)`` once, and split it into nets for a chip and work for its host.

    It takes what ``export`` takes, and ``name_by_keys`` is on by default.

    Raises:
        ExportError: With every reason why the steps would not compute what the model does.
    """
    return run(model, args, kwargs, Options(**{"name_by_keys": True, **options}))


@collection_paused()
def run(model: nn.Module, args: Any, kwargs: dict[str, Any] | None, options: Options) -> Deployment:
    # The graph starts at the model's own input. Preprocessing is shared out later.
    bare = replace(options, preprocess=None)
    frontend = Frontend(model, args, kwargs, bare)
    target, program, example = frontend.target, frontend.program, frontend.program.example.tensors
    data = options.calibration
    samples = None if data is None else load_samples(data, example, options.preprocess)
    substituter = Substituter(program, target, replace(bare, calibration=samples))
    rules = substituter.allowed.rules
    with frontend.converted() as converted:
        converted.refuse_if_blocked()
        exact, trace = converted.graph, converted.trace
        snapshot_weights(exact)
    with float32_defaults():
        substituter.apply(graph := exact.clone(), converted.substitutions, inner_only=True)
        feed, found = _split(graph, target, options, rules, samples)
        check = Trials(program.run, example, 1).fresh()

    keys = [*trace.input_names, *trace.output_names] if options.name_by_keys else []
    named = name_values(found.graph, options, keys)
    parts = step_names(found, frontend.name)
    verdicts = {name: part.verdict for name, part in parts.items() if part.verdict}
    made = {name: verdict.substitutions for name, verdict in verdicts.items()}
    unnamed, nets = replace(options, input_names=None, output_names=None), {}
    for name, verdict in verdicts.items():
        own = blob_keys(parts[name].graph, named)
        nets[name] = stages.emit_graph(verdict.fitted, target, name, unnamed, keys=own)
    by_chip = target.bundler().chip_normalizes
    first = normalizing_step(feed.first_step, found.graph, by_chip) if feed.first_step else None
    plan = plan_of(found, parts, {name: net.graph for name, net in nets.items()}, first)

    substituter.finish([one for own in made.values() for one in own])
    warnings = [*_warnings(trace), *substituter.warnings, *(samples.warnings if samples else ())]
    if not nets:
        warnings.append(f"Nothing in the model suits {target.name}, so the host does all of it.")
    contents = Contents(
        name=frontend.name,
        target=target,
        plan=plan,
        nets=nets,
        steps=step_rows(plan, parts),
        options=recorded(options),
        preprocess=options.preprocess,
        normalization=feed.normalization,
        picture=found.graph.inputs[0].name,
        calibration=samples,
        warnings=warnings,
    )
    exports = list(_exports(contents, parts, made, program))
    for warning in warnings:
        logger.warning(warning)
    probe_with = functools.partial(_probe, target, options.optimize)
    return Deployment(
        name=frontend.name,
        target=target.name,
        nets=exports,
        kept_branches=trace.kept_branches,
        substitutions=substituter.substitutions,
        smoothing=substituter.smoothing,
        warnings=warnings,
        _contents=contents,
        _program=program,
        _chain=chain_of(contents, exact, substituter.changes),
        _check=(check.sample, check.outputs),
        _any_batch=lambda: (
            not (exact.batch_fixed_by or what_fixes_batch(exact) or program.batch_fixed_by())
        ),
        _advice=functools.cache(lambda: advice(feed.graph, len(nets), target, rules, probe_with)),
    )


def _probe(target: Target, optimize: bool, rules: Sequence[Rule]) -> Probe:
    return Probe(target, lambda graph: stages.fit_to_target(graph, target, optimize, rules))


def _split(
    graph: Graph, target: Target, options: Options, rules: Sequence[Rule], samples: Samples | None
) -> tuple[Feed, Split]:
    """Split the model with its preprocessing. The vendor has a part in that if only nets see it."""
    probe = _probe(target, options.optimize, rules)
    plain = net_feed(graph, options.preprocess)
    preprocess = options.preprocess or (samples.preprocess if samples else None)
    takes_pixels = options.preprocess is not None
    if preprocess and (feed := vendor_feed(graph, preprocess, takes_pixels, target.bundler())):
        found = split(feed.graph, probe)
        readers = [part for part in found.parts if found.graph.inputs[0] in part.graph.inputs]
        if readers and all(part.verdict and len(part.graph.inputs) == 1 for part in readers):
            return feed, found
    return plain, split(plain.graph, probe)


def _exports(
    contents: Contents,
    parts: Mapping[str, Part],
    made: Mapping[str, list[Substitution]],
    program: Program,
) -> Iterator[Export]:
    @functools.cache
    def examples() -> dict[str, list[Tensor]]:
        fed, in_graphs = {}, forward_in(contents.graphs)

        def forward(name: str, blobs: dict[str, Tensor]) -> Mapping[str, Tensor]:
            pairs = zip(blobs.values(), parts[name].graph.inputs, strict=True)
            fed[name] = [x.reshape(blob.shape) for x, blob in pairs]
            return in_graphs(name, blobs)

        contents.plan.run(forward, *contents.fed(program.example.tensors))
        return fed

    def example_of(name: str) -> list[Tensor]:
        return examples()[name]

    for name, emitted in contents.nets.items():
        graph = parts[name].graph
        yield Export(
            name=name,
            target=contents.target.name,
            kept_branches=[],
            substitutions=made[name],
            smoothing=None,
            warnings=[],
            _model_shapes=([b.shape for b in graph.inputs], [b.shape for b in graph.outputs]),
            _target=contents.target,
            _emitted=emitted,
            _changes=(Change(_listed(made[name]), graph),) if made[name] else (),
            _program=PartProgram(program, graph, functools.partial(example_of, name)),
            _preprocess=None,
        )


def _listed(substitutions: Sequence[Substitution]) -> str:
    return ", ".join(dict.fromkeys(one.name for one in substitutions))
