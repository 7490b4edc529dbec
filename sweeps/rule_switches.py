"""Puts a switch on each of a target's own rules: its lowering rules, its passes and its forms."""

from __future__ import annotations

import difflib
import functools
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any, NamedTuple
from unittest import mock

from pytorch_to_caffe.ir import Graph, Node, Pass
from pytorch_to_caffe.passes.legalize import Rule
from pytorch_to_caffe.targets import Target, find_target, fitting
from pytorch_to_caffe.targets.forms import FORMS, Form

_passes_for = fitting.passes_for


class Switch(NamedTuple):
    target: str
    rule: str

    def __str__(self) -> str:
        return f"{self.target}, {self.rule}"


class Switches(ExitStack):
    """While it is open, the rule ``off`` does nothing, and ``used`` gains each that acts."""

    def __init__(self, targets: Iterable[str]) -> None:
        super().__init__()
        self.off: Switch | None = None
        self.used: set[Switch] = set()
        self._targets = [find_target(name) for name in targets]
        found = (
            switch
            for target in self._targets
            for optimize in (True, False)
            for switch in _switches_of(target, optimize)
        )
        self.all = list(dict.fromkeys(found))

    def __enter__(self) -> Switches:
        self.enter_context(mock.patch.object(fitting, "passes_for", self._passes))
        for target in self._targets:
            for name, hook in [("all_rules", self._rules), ("lacking_forms", self._forms)]:
                method = _as_method(hook, getattr(type(target), name))
                self.enter_context(mock.patch.object(type(target), name, method))
        return self

    def _rules(self, target: Target, rules: list[Rule]) -> list[Rule]:
        def lower(rule: Rule, switch: Switch, *arguments: Any) -> Any:
            result = rule.lower(*arguments)
            if result is not None:
                self.used.add(switch)
            return result

        switched = ((rule, _rule_switch(target, rule)) for rule in rules)
        return [
            rule._replace(lower=functools.partial(lower, rule, switch))
            for rule, switch in switched
            if switch != self.off
        ]

    def _forms(self, target: Target, forms: list[Form]) -> list[Form]:
        """A form that is off is not refused either, as if the target did not list it."""
        self.used.update(_form_switch(target, form) for form in forms)
        return [form for form in forms if _form_switch(target, form) != self.off]

    def _passes(self, target: Target, optimize: bool) -> list[Pass]:
        passes = _passes_for(target, optimize)
        if any(type(target) is type(own) for own in self._targets):
            for position, switch in _own_passes(target, optimize).items():
                passes[position] = functools.partial(self._run, passes[position], switch)
        return passes

    def _run(self, step: Pass, switch: Switch, graph: Graph) -> None:
        if switch != self.off:
            before = _state(graph)
            step(graph)
            if list(map(id, before)) != list(map(id, _state(graph))):
                self.used.add(switch)


def _as_method(hook: Any, original: Any) -> Any:
    return lambda target, *arguments: hook(target, original(target, *arguments))


def _state(graph: Graph) -> list[object]:
    """All that a pass can replace. Ops never change, so their identity tells enough."""
    parts = (part for node in graph.nodes for part in _parts(node))
    return [*parts, *graph.outputs, *(blob.shape for blob in graph.blobs())]


def _parts(node: Node) -> tuple[object, ...]:
    return node.op, *node.inputs, *node.outputs


def _switches_of(target: Target, optimize: bool) -> list[Switch]:
    return [
        *(_form_switch(target, FORMS[name]) for name in target.without),
        *(_rule_switch(target, rule) for rule in target.all_rules(optimize)),
        *_own_passes(target, optimize).values(),
    ]


def _form_switch(target: Target, form: Form) -> Switch:
    (name,) = (name for name in FORMS if FORMS[name] is form)
    return Switch(target.name, f"form {name}")


def _rule_switch(target: Target, rule: Rule) -> Switch:
    if isinstance(form := getattr(rule.lower, "__self__", None), Form):
        return _form_switch(target, form)
    return Switch(target.name, f"rule {_name(rule.lower)} for {rule.op_type.__name__}")


def _own_passes(target: Target, optimize: bool) -> dict[int, Switch]:
    """Find the passes that a target has beyond those of every target, by their positions."""
    common, names = ([_name(step) for step in _passes_for(t, optimize)] for t in (Target(), target))
    changes = difflib.SequenceMatcher(a=common, b=names).get_opcodes()
    added = (
        n for change, _, _, start, end in changes if change != "equal" for n in range(start, end)
    )
    return {position: Switch(target.name, f"pass {names[position]}") for position in added}


def _name(function: Any) -> str:
    function = getattr(function, "func", function)  # a partial
    return ".".join([*function.__module__.split(".")[-2:], function.__name__])
