"""Message classes for stock Caffe and its forks.

Each schema lives in a private descriptor pool, built from a descriptor set and not from generated
code. So it loads under any protobuf runtime, and beside any other ``caffe_pb2``.
"""

from __future__ import annotations

import copy
import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import (
    FieldDescriptorProto,
    FileDescriptorProto,
    FileDescriptorSet,
)

_FOLDER = Path(__file__).with_name("schemas")
SCHEMAS = ("caffe", *sorted({path.stem for path in _FOLDER.glob("*.binpb")} - {"caffe"}))
"""Stock Caffe, and each fork whose ``.proto`` was compiled at install time."""

_FIELD_TYPES = {
    bool: FieldDescriptorProto.TYPE_BOOL,
    int: FieldDescriptorProto.TYPE_INT64,
    float: FieldDescriptorProto.TYPE_FLOAT,
    str: FieldDescriptorProto.TYPE_STRING,
}
_DECLARED = re.compile(
    r"(?:(?P<repeated>repeated)\s+|optional\s+)?(?P<type>\w+)\s*=\s*(?P<number>\d{1,9})"
    r"\s*(?:\[default\s*=\s*(?P<default>[^\]]+)\])?;?"
)
_FIRST_CUSTOM_NUMBER = 500_000  # far above every known fork's, so they all skip it


class Schema:
    """One dialect of the format. ``NetParameter`` is its top-level message class."""

    def __init__(self, file: FileDescriptorProto) -> None:
        self._file = file
        self._pool = descriptor_pool.DescriptorPool()
        self._pool.AddSerializedFile(file.SerializeToString())
        self.NetParameter = self.message_class("NetParameter")

    def message_class(self, name: str) -> Any:
        return message_factory.GetMessageClass(self._pool.FindMessageTypeByName(f"caffe.{name}"))

    def with_block(self, block: str, fields: Mapping[str, Any]) -> Schema:
        """This schema, with a layer's parameter block able to hold the given example values."""
        file = copy.deepcopy(self._file)
        layer = _message(file, "LayerParameter")
        known = {field.name: field.type_name.rpartition(".")[2] for field in layer.field}
        message = _message(file, known.get(block, f"Custom_{block}"))
        if block not in known:
            layer.field.add(
                name=block,
                number=_FIRST_CUSTOM_NUMBER + len(layer.field),
                label=FieldDescriptorProto.LABEL_OPTIONAL,
                type=FieldDescriptorProto.TYPE_MESSAGE,
                type_name=f".caffe.{message.name}",
            )
        present = {field.name for field in message.field}
        for name, value in fields.items():
            if name not in present:
                message.field.append(_field_for(name, value, len(message.field)))
        return Schema(file)

    def with_fields(self, fields: Mapping[str, Mapping[str, str]], replace: bool = True) -> Schema:
        """Add fields by message and name, each given as text such as ``"repeated uint32 = 1"``.

        Raises:
            ValueError: If a field is malformed, or its type or number does not fit.
        """
        file = copy.deepcopy(self._file)
        for name, declared in fields.items():
            message = _message(file, name)
            for field in map(_declared_field, declared.items()):
                if present := next((f for f in message.field if f.name == field.name), None):
                    present.CopyFrom(field if replace else present)
                else:
                    message.field.append(field)
        try:
            return Schema(file)
        except TypeError as error:  # as protobuf reports any fault of a descriptor
            raise ValueError(str(error).rpartition("pool: ")[2]) from None


@functools.cache
def load_schema(name: str | Schema = "caffe") -> Schema:
    """The schema of stock Caffe 1.0, or of one of the forks in ``SCHEMAS``."""
    if isinstance(name, Schema):
        return name
    if name not in SCHEMAS:
        raise ValueError(f"Unknown schema {name!r}. Choose one of: {', '.join(SCHEMAS)}.")
    file = _compiled("caffe")
    if name != "caffe":
        for change in _compiled(name).message_type:
            message = _message(file, change.name)
            for field in [f for f in message.field if f.name in change.reserved_name]:
                message.field.remove(field)
            message.field.extend(change.field)
            message.enum_type.extend(change.enum_type)
    return Schema(file)


def _compiled(name: str) -> FileDescriptorProto:
    path = _FOLDER / f"{name}.binpb"
    if not path.is_file():
        raise ImportError("The Caffe bindings are not built. Run `pip install .` in the checkout.")
    return FileDescriptorSet.FromString(path.read_bytes()).file[0]


def _message(file: FileDescriptorProto, name: str) -> Any:
    found = [message for message in file.message_type if message.name == name]
    return found[0] if found else file.message_type.add(name=name)


def _declared_field(item: tuple[str, str]) -> FieldDescriptorProto:
    name, text = item
    if not (parts := _DECLARED.fullmatch(text.strip())):
        raise ValueError(f"write {name} as TYPE = NUMBER, such as 'repeated uint32 = 1'")
    labels = FieldDescriptorProto
    field = FieldDescriptorProto(
        name=name,
        number=int(parts["number"]),
        label=labels.LABEL_REPEATED if parts["repeated"] else labels.LABEL_OPTIONAL,
        default_value=parts["default"],
    )
    if (scalar := f"TYPE_{parts['type'].upper()}") in labels.Type.keys():  # noqa: SIM118
        field.type = getattr(labels, scalar)
    else:
        field.type, field.type_name = labels.TYPE_MESSAGE, f".caffe.{parts['type']}"
    return field


def _field_for(name: str, value: Any, position: int) -> FieldDescriptorProto:
    repeated = isinstance(value, (list, tuple))
    kinds = {type(item) for item in value} if repeated else {type(value)}
    kind = float if kinds in ({int, float}, set()) else kinds.pop()
    if kind not in _FIELD_TYPES:
        raise TypeError(f"{name} must be a number, a flag, a string or a list of them")
    labels = FieldDescriptorProto
    return FieldDescriptorProto(
        name=name,
        number=_FIRST_CUSTOM_NUMBER + position,
        type=_FIELD_TYPES[kind],
        label=labels.LABEL_REPEATED if repeated else labels.LABEL_OPTIONAL,
    )
