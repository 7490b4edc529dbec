"""A deployment from end to end."""

from __future__ import annotations

import functools
import logging
from dataclasses import replace
from typing import Any

from torch import nn

from ..ambient import collection_paused, float32_defaults
from ..data.loading import load_samples
from ..ir import snapshot_weights
from ..verify.samples import Trials
from . import int8, stages
from .changes import Substituter
from .deployment import Deployment
from .export import _warnings
from .folder.contents import Contents
from .folder.feed import net_feed
from .folder.manifest import recorded
from .folder.steps import Steps, pipeline_of
from .folder.summary import step_rows
from .folder.verification import chain_of
from .frontend import Frontend
from .nets import net_exports
from .options import Options, takes_options
from .splitting import Splitting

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
    int8.check_options(target, options)
    data = options.calibration
    samples = None if data is None else load_samples(data, example, options.preprocess)
    substituter = Substituter(program, target, replace(bare, calibration=samples))
    splitting = Splitting(target, options.optimize, substituter.allowed.rules)
    with frontend.converted() as converted:
        converted.refuse_if_blocked()
        exact, trace = converted.graph, converted.trace
        snapshot_weights(exact)

    with float32_defaults():
        check = Trials(program.run, example, 1).fresh()
        graph, terms = exact.clone(), substituter.allowed.relu_terms
        spared = splitting.beside_host(exact, terms) if terms else ()
        substituter.apply(graph, converted.substitutions, inner_only=True, spared=spared)
        feed, found = splitting.with_preprocessing(graph, options.preprocess, samples)
        keys = [*trace.input_names, *trace.output_names] if options.name_by_keys else []
        steps = Steps(found, feed, frontend.name, options, keys, target.bundler().chip_normalizes)
        substituter.finish(steps.substitutions)
        reference, tuning = net_feed(exact, options.preprocess).graph, None
        if options.tune_int8 and steps.nets:
            pipeline = pipeline_of(steps.plan(), steps.nets)
            tuning = int8.tune(
                pipeline, target, example, replace(options, calibration=samples), reference
            )

    unnamed = replace(options, input_names=None, output_names=None)
    nets = {
        name: stages.emit_graph(net, target, name, unnamed, keys=steps.blob_keys[name])
        for name, net in steps.nets.items()
    }
    target.naming.require_marked_layers([net.graph for net in nets.values()])
    warnings = [*_warnings(trace), *substituter.warnings, *(tuning.warnings if tuning else ())]
    if not nets:
        warnings.append(f"Nothing in the model suits {target.name}, so the host does all of it.")
    for warning in warnings:
        logger.warning(warning)
    plan, untuned = steps.plan(), tuning.before if tuning else {}
    contents = Contents(
        name=frontend.name,
        target=target,
        plan=plan,
        nets=nets,
        steps=step_rows(plan, steps.parts),
        options=recorded(options),
        preprocess=options.preprocess,
        normalization=feed.normalization,
        image=found.graph.inputs[0].name,
        calibration=samples,
        warnings=[*warnings, *(samples.warnings if samples else ())],
    )
    return Deployment(
        name=frontend.name,
        target=target.name,
        nets=list(net_exports(contents, steps.parts, untuned, program)),
        kept_branches=trace.kept_branches,
        substitutions=substituter.substitutions,
        smoothing=substituter.smoothing,
        tuning=tuning,
        warnings=contents.warnings,
        _contents=contents,
        _program=program,
        _exact=reference,
        _chain=chain_of(contents, exact, substituter.changes, untuned),
        _check=(check.sample, check.outputs),
        _advice=functools.cache(lambda: splitting.advice(feed.graph, len(nets))),
    )
