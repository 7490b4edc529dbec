"""The ways out of a refusal. A script can act on each kind but ``Advice``."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from .message import Message, Setting


class Remedy(ABC):
    """One way out. Each is a dataclass, and its ``kind`` and fields are its JSON form."""

    kind: ClassVar[str]

    @property
    @abstractmethod
    def message(self) -> str:
        """What to do, as a clause that starts with a verb."""


@dataclass(frozen=True)
class Advice(Remedy):
    """A change that only the user can make, usually to the model."""

    kind = "advice"
    text: str

    @property
    def message(self) -> str:
        return self.text


@dataclass(frozen=True)
class StopAt(Remedy):
    """End the export before the blocker. ``modules`` is empty if no place is known."""

    kind = "stop_at"
    modules: tuple[str, ...] = ()
    task: str | None = None
    """The task that then does the NMS which the model did."""

    @property
    def message(self) -> str:
        paths: list[Any] = list(self.modules) or [...]
        rest = (" and ", Setting("task", self.task), ", which does the NMS") if self.task else ()
        return Message("end the export before it with ", Setting("stop_at", paths), *rest)


@dataclass(frozen=True)
class SetOption(Remedy):
    """Export again with one more option."""

    kind = "set_option"
    option: str
    value: Any
    purpose: str

    @property
    def message(self) -> str:
        return Message("pass ", Setting(self.option, self.value), f" to {self.purpose}")


@dataclass(frozen=True)
class Deploy(Remedy):
    """Split the model between the chip and the host."""

    kind = "deploy"

    @property
    def message(self) -> str:
        return "use `deploy`, which runs on the host what the chip cannot"


@dataclass(frozen=True)
class AddConverter(Remedy):
    """Teach the exporter the call."""

    kind = "add_converter"

    @property
    def message(self) -> str:
        return "give it a converter with pytorch_to_caffe.converter"


Remedies = str | Remedy | Sequence[str | Remedy]

USUAL_REMEDIES = (StopAt(), Advice("rewrite it with other operators"), AddConverter())


def as_remedies(given: Remedies) -> tuple[Remedy, ...]:
    """Turn each plain string into an ``Advice``."""
    items = [given] if isinstance(given, (str, Remedy)) else given
    return tuple(Advice(item) if isinstance(item, str) else item for item in items)


def any_of(remedies: Sequence[Remedy]) -> Message:
    """Join remedies into one sentence: a, b, or c."""
    *others, last = [remedy.message for remedy in remedies] or [""]
    separator = "; " if any("," in clause for clause in others) else ", "
    return Message.joined(separator, [*others, Message("or ", last) if others else last])
