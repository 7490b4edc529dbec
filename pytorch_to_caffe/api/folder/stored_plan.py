"""``plan.npz``: a deployment's graphs as data, so that its folder runs without its own code.

The entry ``objects`` is JSON: a table of plain objects, each after those that it refers to, with
the Plan last. A net's weight is a reference into its caffemodel. Other arrays are entries too.
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from caffe_proto import Array, Net

from ...data.meaning import Meaning
from ...data.preprocess import Preprocess
from ...diagnostics import Origin
from ...ir import Blob, Change, Graph, Grid, Grids, HostStep, NetStep, Node, Op, Plan, Weight, ops
from ...tasks import TASKS

PLAN = "plan.npz"

_GRAPHS = (Plan, HostStep, NetStep, Graph, Node, Blob, Origin, Change, Grids)
_SETTINGS = (ops.Window, Preprocess, Meaning, *TASKS.values())


class UnknownTypeError(Exception):
    """The plan holds an op that this program lacks, such as one of the user's own target."""


def write_plan(plan: Plan, folder: Path) -> None:
    writer = _Writer({weight: place for net in plan.nets for weight, place in _places(net)})
    # Only the first graph is kept, so the changes that have one become a single link.
    changes = [change for change in plan.changes if not change.before]
    if names := ", ".join(change.name for change in plan.changes if change.before):
        changes.append(Change(names, plan.exact))
    bare = plan.with_nets(lambda n: NetStep(n.name, n.graph, n.reads, n.writes))
    writer.encoded(
        replace(
            Plan(plan.inputs, bare.steps, plan.outputs, plan.shapes, is_deployment=True),
            batch_fixed_by=plan.batch_fixed_by,
            preprocess=plan.preprocess,
            task=plan.task if type(plan.task) in TASKS.values() else None,
            state=plan.state,
            grids=plan.grids,
            exact=plan.exact if names else None,
            changes=changes,
        )
    )
    objects = np.frombuffer(json.dumps(writer.objects).encode(), np.uint8)
    np.savez(folder / PLAN, *writer.arrays, objects=objects)


def read_plan(folder: Path, net_of: Callable[[str], Net]) -> Plan:
    """Build the stored plan. It makes only ops and the few plain types, and calls nothing else."""
    types, objects = (
        {_name(cls): cls for cls in (*_GRAPHS, *_SETTINGS, *_subclasses(Op), *_subclasses(Grid))},
        list[Any](),
    )

    def decoded(item: Any) -> Any:
        match item:
            case {"object": int(number)}:
                return objects[number]
            case {"list": items}:
                return list(map(decoded, items))
            case {"dict": pairs}:
                return dict(map(decoded, pairs))
            case {"tensor": int(number)}:
                return torch.from_numpy(stored[f"arr_{number}"])
        return tuple(map(decoded, item)) if isinstance(item, list) else item

    with np.load(folder / PLAN) as stored:
        for entry in json.loads(stored["objects"].tobytes()):
            match entry:
                case {"weight": [stem, layer, position], "shape": shape}:
                    objects.append(Weight(net_of(stem).weights[layer][position].reshape(shape)))
                case {"weight": number}:
                    objects.append(Weight(stored[f"arr_{number}"]))
                case {"type": name, "fields": fields} if name in types:
                    objects.append(types[name](**{key: decoded(x) for key, x in fields.items()}))
                case _:
                    raise UnknownTypeError(entry["type"])
    objects[-1].joined().check()
    return objects[-1].with_nets(lambda net: replace(net, net=net_of(net.name)))


class _Writer:
    def __init__(self, places: dict[Weight, tuple[str, str, int]]) -> None:
        self.objects: list[dict[str, Any]] = []
        self.arrays: list[Array] = []
        self._places = places
        self._numbers: dict[int, tuple[int, object]] = {}  # the object is kept, so its id is too

    def encoded(self, value: Any) -> Any:
        if isinstance(value, Weight) or dataclasses.is_dataclass(value) or _is_record(value):
            if id(value) not in self._numbers:
                self.objects.append(self._entry(value))
                self._numbers[id(value)] = len(self.objects) - 1, value
            return {"object": self._numbers[id(value)][0]}
        if isinstance(value, torch.Tensor):
            return {"tensor": self._stored(value.numpy())}
        if isinstance(value, dict):
            return {"dict": list(map(self.encoded, value.items()))}
        if isinstance(value, list | tuple):
            items = list(map(self.encoded, value))
            return {"list": items} if isinstance(value, list) else items
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else value

    def _entry(self, value: Any) -> dict[str, Any]:
        if isinstance(value, Weight):
            place = self._places.get(value) or self._stored(value.array)
            return {"weight": place, "shape": value.shape}
        if isinstance(value, Origin):
            value = replace(value, file="", line=0)
        if _is_record(value):
            fields = value._asdict()
        else:  # defaults are left out, so that a later release may add fields
            settings = ((field, getattr(value, field.name)) for field in dataclasses.fields(value))
            fields = {field.name: x for field, x in settings if x is not field.default}
        return {
            "type": _name(type(value)),
            "fields": {k: self.encoded(x) for k, x in fields.items()},
        }

    def _stored(self, array: Array) -> int:
        self.arrays.append(array)
        return len(self.arrays) - 1


def _places(step: NetStep) -> Iterator[tuple[Weight, tuple[str, str, int]]]:
    """Find each weight that the net's caffemodel holds as it is."""
    assert step.net
    for node in step.graph.nodes:
        for position, array in enumerate(step.net.weights.get(node.name, ())):
            for weight in node.op.weights:
                if np.array_equal(weight.array.ravel(), array.ravel()):
                    yield weight, (step.name, node.name, position)


def _is_record(value: object) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_asdict")


def _name(cls: type) -> str:
    """Name a class by its folder too, since two vendors may each have a ``Resize``."""
    return ".".join([*cls.__module__.split(".")[-2:-1], cls.__name__])


def _subclasses(cls: Any) -> Iterator[type]:
    for subclass in cls.__subclasses__():
        yield from (subclass, *_subclasses(subclass))
