"""Replacements that change a model's values. None happens unless it is asked for by name."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from ..convert import primitives as p
from ..convert.builder import Spellings, builder
from ..convert.value import Value
from ..diagnostics import ExportError, Origin
from .dpu_limits import LEAKY_SLOPE


class Substitution(NamedTuple):
    name: str
    origin: Origin


def _relu6_as_relu(x: Value, low: float | None, high: float | None) -> Value | None:
    return p.relu(x) if (low, high) == (0, 6) else None


def _dpu_leaky_slope(x: Value, slope: float) -> Value | None:
    return None if slope in (0, LEAKY_SLOPE) else p.leaky_relu(x, LEAKY_SLOPE)


SUBSTITUTIONS: dict[str, tuple[Any, Callable[..., Value | None]]] = {
    "relu6_as_relu": (p.clamp, _relu6_as_relu),
    "dpu_leaky_slope": (p.leaky_relu, _dpu_leaky_slope),
}


def with_substitutions(
    spellings: Spellings, names: Iterable[str], log: list[Substitution]
) -> Spellings:
    """A target's spellings with these in front. Each use is added to ``log``."""

    def recorded(name: str) -> Callable[..., Value | None]:
        primitive, replace = SUBSTITUTIONS[name]

        def spell(*args: Any) -> Value | None:
            if (result := replace(*args)) is not None:
                log.append(Substitution(name, builder().origin))
                return result
            return spellings[primitive](*args) if primitive in spellings else None

        return spell

    combined = dict(spellings)
    for name in names:
        if name not in SUBSTITUTIONS:
            choices = ", ".join(SUBSTITUTIONS)
            raise ExportError(f"Unknown substitution {name!r}. Choose from: {choices}.")
        combined[SUBSTITUTIONS[name][0]] = recorded(name)
    return combined
