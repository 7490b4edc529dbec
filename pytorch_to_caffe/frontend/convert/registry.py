"""Which converter handles which operator."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from ...diagnostics import Code, Unsupported
from ...diagnostics.remedies import USUAL_REMEDIES, Remedies

Converter = Callable[..., Any]
C = TypeVar("C", bound=Converter)


@dataclass(frozen=True)
class Conversion:
    """A converter, with what is known about it."""

    convert: Converter
    note: str = ""
    """Its limits, or why it is refused. The operator table shows this."""
    refused: bool = False
    is_users: bool = False
    """The user wrote it, so a failure inside it is not a fault of this package."""


RANDOM = "it draws random numbers, even in eval mode"

Conversions = Mapping[Hashable, Conversion]

BUILT_IN: dict[Hashable, Conversion] = {}


def operator_key(name: str) -> str:
    return name if "::" in name else f"aten::{name}"


def converts(*operators: Any, note: str = "") -> Callable[[C], C]:
    """Register a converter for ATen operators (``"relu"``, ``"max.dim"``) or for functions.

    It is called with the operator's own arguments, tensors as ``Value``. In-place and ``out=``
    forms need no converter. A result that is costly and seldom used may be returned as a function.
    """

    def register(convert: C) -> C:
        for operator in operators:
            key = operator_key(operator) if isinstance(operator, str) else operator
            if key in BUILT_IN:
                raise ValueError(f"{key} already has a converter")
            BUILT_IN[key] = Conversion(convert, note)
        return convert

    return register


def refuses(
    *operators: str, reason: str, remedy: Remedies = USUAL_REMEDIES, code: Code = Code.UNSUPPORTED
) -> None:
    """Register operators that are always refused, with the reason."""

    def refuse() -> None:
        raise Unsupported(reason, remedy, code)

    BUILT_IN.update(
        {operator_key(name): Conversion(refuse, reason, refused=True) for name in operators}
    )
