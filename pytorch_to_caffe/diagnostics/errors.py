"""The exceptions."""

from __future__ import annotations

from collections.abc import Iterable

from .blocker import Blocker, Code
from .listing import listing
from .origin import Origin
from .remedies import USUAL_REMEDIES, Remedies, any_of, as_remedies
from .wording import reason_of


class ExportError(Exception):
    """Every refusal is this or a subclass. ``blockers`` lists what the model would have to lose."""

    def __init__(self, message: str, blockers: Iterable[Blocker] = ()) -> None:
        super().__init__(message)
        self.message = message
        self.blockers = tuple(blockers)

    @classmethod
    def listing(cls, blockers: Iterable[Blocker]) -> ExportError:
        """Make the error that holds each of these blockers once, and names each cause once."""
        distinct = list({blocker.identity: blocker for blocker in blockers}.values())
        return cls(listing(distinct), distinct)


class SaveError(ExportError, OSError):
    """A file could not be written. Whatever was at its path before is unchanged."""

    @classmethod
    def of(cls, paths: Iterable[object], cause: BaseException) -> SaveError:
        names = ", ".join(map(str, paths))
        return cls(f"Cannot write {names}: {reason_of(cause)}. Nothing was changed.")


class VerificationError(ExportError):
    """A net could not be run or compared, so nothing is known about its values."""


class Unsupported(ExportError):
    """Raised by a converter or a lowering rule that cannot express a call. It becomes a blocker."""

    def __init__(
        self, reason: str, remedy: Remedies = USUAL_REMEDIES, code: Code = Code.UNSUPPORTED
    ) -> None:
        super().__init__(reason)
        self.reason = reason
        self.remedies = as_remedies(remedy)
        self.remedy = any_of(self.remedies)
        self.code = code

    def at(self, origin: Origin) -> Blocker:
        return Blocker(origin, self.reason, self.remedies, self.code)
