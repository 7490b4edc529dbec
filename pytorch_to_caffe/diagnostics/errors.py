"""Refusals."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from .origin import Origin

USUAL_REMEDY = (
    "end the export before it with stop_at=[...], rewrite it with other operators, "
    "or give it a converter with pytorch_to_caffe.converter"
)


@dataclass(frozen=True)
class Blocker:
    """One reason why a model cannot be exported, with a way out."""

    origin: Origin
    reason: str
    remedy: str = USUAL_REMEDY

    def __str__(self) -> str:
        origin = self.origin
        where = [f"at {origin.location}: {origin.source}".rstrip(": ")] if origin.file else []
        return "\n   ".join([f"{origin}: {self.reason}", *where, f"Way out: {self.remedy}."])


class ExportError(Exception):
    """Every refusal is this or a subclass. ``blockers`` lists what the model would have to lose."""

    def __init__(self, message: str, blockers: Iterable[Blocker] = ()) -> None:
        super().__init__(message)
        self.blockers = tuple(blockers)

    @classmethod
    def listing(cls, blockers: Iterable[Blocker]) -> ExportError:
        distinct = {str(blocker): blocker for blocker in blockers}  # loops repeat themselves
        count = f"{len(distinct)} blocker{'s' if len(distinct) > 1 else ''}"
        items = [f"{number}. {text}" for number, text in enumerate(distinct, 1)]
        heading = f"The model cannot be exported: {count}."
        return cls("\n\n".join([heading, *items]), distinct.values())


class SaveError(ExportError, OSError):
    """A file could not be written. Whatever was at its path before is unchanged."""

    @classmethod
    def of(cls, paths: Iterable[object], cause: BaseException) -> SaveError:
        reason = getattr(cause, "strerror", None) or cause
        return cls(f"Cannot write {', '.join(map(str, paths))}: {reason}. Nothing was changed.")


class VerificationError(ExportError):
    """A net could not be run or compared, so nothing is known about its values."""


class Unsupported(ExportError):
    """Raised by a converter that cannot express its call. It becomes one blocker."""

    def __init__(self, reason: str, remedy: str = USUAL_REMEDY) -> None:
        super().__init__(reason)
        self.reason = reason
        self.remedy = remedy
