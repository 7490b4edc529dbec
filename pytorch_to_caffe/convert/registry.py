"""Which converter handles which operator."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from ..diagnostics import Unsupported
from ..diagnostics.remedies import USUAL_REMEDIES, Remedies

Converter = Callable[..., Any]
C = TypeVar("C", bound=Converter)


@dataclass(frozen=True)
class Rule:
    convert: Converter
    note: str = ""
    """Its limits, or why it is refused. The operator table shows this."""
    refused: bool = False


Rules = Mapping[Hashable, Rule]

BUILT_IN: dict[Hashable, Rule] = {}


def operator_key(name: str) -> str:
    return name if "::" in name else f"aten::{name}"


def lowers(*operators: Any, note: str = "") -> Callable[[C], C]:
    """Register a converter for ATen operators (``"relu"``, ``"max.dim"``) or for functions.

    It is called with the operator's own arguments, tensors as ``Value``. In-place and ``out=``
    forms need no converter. A result that is costly and seldom used may be returned as a function.
    """

    def register(convert: C) -> C:
        for operator in operators:
            key = operator_key(operator) if isinstance(operator, str) else operator
            if key in BUILT_IN:
                raise ValueError(f"{key} already has a converter")
            BUILT_IN[key] = Rule(convert, note)
        return convert

    return register


def refuses(*operators: str, reason: str, remedy: Remedies = USUAL_REMEDIES) -> None:
    def refuse() -> None:
        raise Unsupported(reason, remedy)

    BUILT_IN.update({operator_key(name): Rule(refuse, reason, refused=True) for name in operators})
