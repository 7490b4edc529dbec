"""The record of a step that changed a graph's values."""

from __future__ import annotations

from typing import NamedTuple

from ..diagnostics import Origin
from .graph import Graph


class Substitution(NamedTuple):
    """One place at which a rule that changes values was used."""

    name: str
    origin: Origin


class Change(NamedTuple):
    """One link of the chain that verification walks, from the model to the saved files."""

    name: str
    before: Graph | None
    """The graph as it was, with weights of its own. It takes the net's inputs.

    None if the change starts from the model itself, because no exact graph exists.
    """
