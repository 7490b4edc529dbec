"""Runs the stages in order: convert, substitute, split, fit, tune, emit and quantise."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from caffe_proto import MAX_FILE_BYTES

from ...ambient import collection_paused, float32_defaults
from ...data.meaning import Meanings, net_inputs, taking_pixels
from ...data.samples import Samples
from ...diagnostics import Blocker, Code, ExportError, Message, Setting, as_list
from ...frontend.capture import Trace
from ...ir import Graph, NetStep, Node, Plan, snapshot_weights, what_fixes_batch
from ...passes.legalize import Arithmetic, Rule
from ...passes.partition import MIXED, mixing_nodes
from ...passes.substitute import Allowed
from ...quantize.calibration import prepared, quantized
from ...quantize.feeding import needs_samples
from ...quantize.scheme import Scheme, scheme_for
from ...quantize.tuning import tune
from ...targets import Target
from ...targets.fitting import fit_to_target
from ...targets.substitutions import all_substitutions
from ...tasks import Task
from ..folder.vendor import check_calibration
from .advice import with_other_steps
from .alternatives import advice
from .changes import Substituter
from .emitting import emitted
from .feed import net_feed
from .frontend import Converted, Frontend
from .host_memory import check_host_memory
from .inputs import Inputs, inputs_of
from .naming import blob_keys, name_values
from .splitting import Splitting
from .steps import plan_of
from .task import resolved_task

logger = logging.getLogger(__name__)

_MEASURED_SAMPLES = 8

Emit = Callable[[Plan], Plan]
"""Gives the nets of a plan their names and their saved form."""


@collection_paused()
def compile(frontend: Frontend, *, split: bool, classic: bool = False) -> Plan:
    """Make the Plan of a model. Without ``split`` it is one net, or the model is refused."""
    target = frontend.target
    _refuse_impossible_tuning(frontend)
    if frontend.program.bytes_to_convert > MAX_FILE_BYTES:
        _refuse_if_too_large(frontend)
    inputs = meanings, samples, _, state = inputs_of(frontend)
    if split and samples and not samples.paths:  # what images need is known only after the split
        target.bundler().require_packages(takes_image=False, has_files=False)
    # A split graph starts at the model's own input, and its preprocessing is shared out later.
    inside = {} if split else taking_pixels(meanings)
    task = frontend.task
    with float32_defaults():
        outputs = frontend.program.run(frontend.program.example.tensors) if task else []
    with frontend.converted(inside) as converted, float32_defaults():
        if task and not (converted.blockers or converted.trace.blockers):
            task = resolved_task(task, converted.graph, outputs, state.positions)
        mixing = _mixing_nodes(converted.graph, target, samples, inside)
        planner = _Planner(frontend, converted, inputs, task, mixing)
        if split:
            converted.refuse_if_blocked()
            snapshot_weights(converted.graph)
            plan = planner.in_steps(frontend.allowed)
        else:
            plan = planner.in_one_net(converted, classic)
    target.naming.require_marked_layers([net.graph for net in plan.nets])
    layers = sum(len(net.layers) for net in plan.nets)
    logger.info("Exported %s for %s in %d layers", plan.name, plan.target, layers)
    for warning in plan.warnings:
        logger.warning(warning)
    return replace(plan, warnings=[*plan.warnings, *(samples.warnings if samples else ())])


class _Planner:
    """Takes a converted model to its Plan. It can do so again, with other substitutions."""

    def __init__(
        self,
        frontend: Frontend,
        converted: Converted,
        inputs: Inputs,
        task: Task | None,
        mixing: list[Node],
    ) -> None:
        self._frontend, self._target, self._options = frontend, frontend.target, frontend.options
        self._meanings, self._samples, self._sequences, _ = inputs
        self._task, self._mixing = task, mixing
        self._graph, self._converted, trace = (
            converted.graph,
            converted.substitutions,
            converted.trace,
        )
        self._keys, self._state = frontend.keys(trace), inputs.state.positions
        for position, name in inputs.state.names.items():
            self._keys += [None] * (position + 1 - len(self._keys))
            self._keys[position] = name
        self._kept_branches = trace.kept_branches
        self._warnings = [*_warnings(trace), *frontend.warnings()]

    def in_one_net(self, converted: Converted, classic: bool) -> Plan:
        frontend, graph, target, options = self._frontend, self._graph, self._target, self._options
        shapes = [blob.shape for blob in (*graph.inputs, *graph.outputs)]
        inside = taking_pixels(self._meanings)
        substituter = Substituter(frontend, frontend.allowed, self._samples, inside)
        substituter.apply(graph)
        unfitted = converted._replace(graph=graph.clone()) if target.is_chip else converted
        blockers, made = fit_to_target(graph, target, options.optimize, frontend.allowed.rules)
        mixed = [MIXED.at(node.origin) for node in self._mixing]
        is_measured = mixed and not blockers and not mixing_nodes(unfitted.graph)
        _refuse_if_blocked(frontend, unfitted, [] if is_measured else [*blockers, *mixed])

        def emit(plan: Plan) -> Plan:
            named = Plan.of(emitted(plan.nets[0], target, options, classic, self._keys), shapes)
            ports = {key: getattr(named, key) for key in ("inputs", "outputs", "shapes")}
            return replace(plan, steps=named.steps, **ports)

        net = NetStep(frontend.name, graph, (), (), substitutions=made)
        return self._finished(replace(Plan.of(net, shapes), losses=mixed), substituter, emit)

    def in_steps(self, allowed: Allowed) -> Plan:
        exact, target, options = self._graph, self._target, self._options
        mixing = [node.op for node in self._mixing]
        splitting = Splitting(target, options.optimize, allowed.rules, mixing, self._state)
        spared = splitting.beside_host(exact, allowed.smoother) if allowed.smoother else ()
        substituter, graph = Substituter(self._frontend, allowed, self._samples, {}), exact.clone()
        substituter.apply(graph, inner_only=True, spared=spared)
        feed, split = splitting.with_preprocessing(graph, self._meanings, self._samples)
        check_host_memory(part.graph for part in split.parts if not part.attempt)
        named = name_values(split.graph, options, self._keys)
        unnamed = replace(options, input_names=None, output_names=None)

        def emit_net(net: NetStep) -> NetStep:
            assert net.source
            return emitted(net, target, unnamed, keys=blob_keys(net.source, named))

        on_host = f"Nothing in the model suits {target.name}, so the host does all of it."
        plan = replace(
            plan_of(split, feed, self._frontend.name),
            exact=net_feed(exact, self._meanings).graph,
            batch_fixed_by=exact.batch_fixed_by or what_fixes_batch(exact),
            warnings=[] if split.nets else [on_host],
        )
        plan = self._finished(plan, substituter, lambda plan: plan.with_nets(emit_net))
        example = self._frontend.program.example.tensors
        trials = plan, feed.graph, splitting, allowed, self.in_steps, example
        return replace(plan, advice=functools.cache(functools.partial(advice, *trials)))

    def _finished(self, plan: Plan, substituter: Substituter, emit: Emit) -> Plan:
        plan = replace(
            plan,
            name=self._frontend.name,
            target=self._target.name,
            preprocess=self._meanings,
            task=self._task,
            state=self._state,
            calibration=self._samples,
            sequences=self._sequences,
            kept_branches=self._kept_branches,
            warnings=[*self._warnings, *plan.warnings],
        )
        if plan.is_deployment:
            check_calibration(plan, self._target.bundler())
        plan = substituter.record(plan, self._converted)
        return _in_int8(plan, self._target, self._options.tune_int8, emit)


def _mixing_nodes(
    graph: Graph, target: Target, samples: Samples | None, preprocess: Meanings
) -> list[Node]:
    """Find the nodes whose values the target could not hold in one INT8 tensor."""
    if not target.is_chip:
        return []
    batches = None
    if samples is not None:
        few = samples.spread(_MEASURED_SAMPLES)
        batches = (net_inputs(batch.inputs, preprocess) for batch in few.batches(None))
    found = mixing_nodes(graph, batches)
    return found if found and (target.arithmetic is Arithmetic.INT8 or target.int8()) else []


def _in_int8(plan: Plan, target: Target, tunes: bool | None, emit: Emit) -> Plan:
    """Emit the nets. Where INT8 is known, tune them first, and give a deployment its grids."""
    known = target.int8() if plan.calibration and plan.nets else None
    if not plan.calibration or not isinstance(known, Scheme):
        return emit(plan)
    scheme, samples = scheme_for(plan, known), plan.calibration
    needs_grids = plan.is_deployment and plan.can_run
    if tunes is None:  # one sample leaves none to check the tuning on
        tunes = needs_grids and len(samples.singles()) > 1
    plan = prepared(plan, scheme) if needs_grids else plan
    plan = emit(tune(plan, scheme) if tunes else plan)
    if needs_grids and not plan.grids:  # after emitting, since a vendor's tool goes by names
        plan = quantized(plan, scheme, samples, target.bundler().most_tensors)
    return plan


def _refuse_impossible_tuning(frontend: Frontend) -> None:
    """Refuse a tuning that cannot be done, before any work."""
    if not frontend.options.tune_int8:
        return
    if not isinstance(frontend.target.int8(), Scheme):
        reason = f" needs a chip whose INT8 arithmetic is known, and {frontend.target.name} is none"
        way_out = ". Choose another ", Setting("target"), "."
        raise ExportError(Message(Setting("tune_int8"), reason, *way_out))
    if frontend.options.calibration is None:
        raise needs_samples(Setting("tune_int8"))


def _refuse_if_blocked(frontend: Frontend, converted: Converted, blockers: list[Blocker]) -> None:
    target, options = frontend.target, frontend.options

    def trial(part: Graph, more: Sequence[Rule]) -> list[Blocker]:
        rules = [*more, *frontend.allowed.rules]
        return fit_to_target(part, target, options.optimize, rules).blockers

    if blockers:
        known, used = all_substitutions(target), as_list(options.substitute)
        blockers = with_other_steps(converted.graph, blockers, known, used, trial)
    converted.refuse_if_blocked(blockers, trial)


def _refuse_if_too_large(frontend: Frontend) -> None:
    """Refuse a huge model of another precision before its weights are converted to float32.

    Only a pass tells which weights are used. One on zeros does so without that memory.
    """
    try:
        with frontend.converted(zero_weights=True) as converted:
            fit = fit_to_target(converted.graph, frontend.target, optimize=False)
            converted.refuse_if_blocked(fit.blockers)
    except Exception as error:  # for anything but the size, the zeros may be to blame
        if any(b.code is Code.FILE_TOO_LARGE for b in getattr(error, "blockers", ())):
            raise


def _warnings(trace: Trace) -> Iterator[str]:
    yield from trace.warnings
    for place in dict.fromkeys(f"{origin} ({origin.location})" for origin in trace.kept_branches):
        yield f"{place} is frozen at the example's value. Other inputs may come out wrong."
