"""Reads a prototxt of any fork, with no schema.

No one schema fits the files that people inherit. Forks give one block different fields, and a
layer that is of no use here, such as a loss, may have any fields at all.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from typing import Any, TypeVar

import numpy as np
from google.protobuf import text_format

from .net import FormatError

T = TypeVar("T")
D = TypeVar("D")

_CLOSERS = {"{": "}", "<": ">"}
_DEEPEST = 20
_LARGEST = float(np.finfo(np.float32).max)


def _float(text: str) -> float:
    """Read a float field. The usual text of float32's largest number is slightly beyond it."""
    number = text_format.ParseFloat(text)
    if abs(number) > _LARGEST:
        with np.errstate(over="ignore"):
            return float(np.float32(number))
    return number


_SCALARS: dict[type, tuple[Callable[[str], Any], str]] = {
    str: (str, "text"),
    bool: (text_format.ParseBool, "true or false"),
    int: (lambda text: text_format.ParseInteger(text, is_signed=True), "an integer"),
    float: (_float, "a number"),
}


class Block(dict[str, "list[str | Block]"]):
    """The fields between two braces. A value stays text until someone asks for it by its type."""

    def every(self, name: str, kind: type[T]) -> list[T]:
        """Give the values of a repeated field."""
        return [_typed(name, value, kind) for value in self.get(name, [])]

    def one(self, name: str, kind: type[T], default: D) -> T | D:
        values = self.every(name, kind)
        if len(values) > 1:
            raise FormatError(f"{name} is given {len(values)} times, and takes one value")
        return values[0] if values else default

    def block(self, name: str) -> Block:
        return self.one(name, Block, Block())


def parse_blocks(text: str) -> Block:
    """Parse protobuf's text format."""
    try:
        return _fields(text_format.Tokenizer(text.split("\n")), "", 0)
    except text_format.ParseError as error:
        raise FormatError(f"line {str(error)[:300]}") from None


def _fields(tokens: Any, closer: str, depth: int) -> Block:
    block = Block()
    while not tokens.TryConsume(closer):
        if tokens.AtEnd():
            raise FormatError(f"it ends before a closing {closer}")
        values = block.setdefault(tokens.ConsumeIdentifier(), [])
        if not tokens.TryConsume(":") and tokens.token not in (*_CLOSERS, "["):
            raise tokens.ParseError('Expected ":" or "{".')
        if tokens.TryConsume("["):
            while not tokens.TryConsume("]"):
                values.append(_value(tokens, depth))
                tokens.TryConsume(",")
        else:
            values.append(_value(tokens, depth))
        _ = tokens.TryConsume(",") or tokens.TryConsume(";")
    return block


def _value(tokens: Any, depth: int) -> str | Block:
    token = tokens.token
    if token.startswith(("'", '"')):
        return tokens.ConsumeByteString().decode(errors="replace")
    if token in _CLOSERS and depth < _DEEPEST:
        tokens.NextToken()
        return _fields(tokens, _CLOSERS[token], depth + 1)
    if not token.lstrip("+-._")[:1].isalnum():
        raise tokens.ParseError("Expected a value.")
    tokens.NextToken()
    return token


def _typed(name: str, value: str | Block, kind: Any) -> Any:
    parse: Any
    if issubclass(kind, Enum):
        members = {key: member for member in kind for key in (member.name, str(member.value))}
        parse, wanted = members.__getitem__, " or ".join(kind.__members__)
    else:
        parse, wanted = _SCALARS.get(kind, (Block, "a block in braces"))
    try:
        if isinstance(value, Block) == (kind is Block):
            return parse(value)
    except (ValueError, KeyError):
        pass
    given = "a block" if isinstance(value, Block) else repr(value)
    raise FormatError(f"{name} is {given}, and must be {wanted}")
