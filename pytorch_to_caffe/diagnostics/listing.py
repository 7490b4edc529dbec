"""Words a refusal briefly: the step that helps most, then each cause once."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence

from .blocker import Blocker
from .message import Message
from .remedies import Deploy, Remedy, SetOption, StopAt, any_of
from .wording import counted, listed

_PLACES_SHOWN = 3
_MOST_STOPS = 12


def listing(blockers: Sequence[Blocker]) -> Message:
    """Write the message of a refusal."""
    groups = by_cause(blockers)
    causes = f" with {counted(len(groups), 'cause')}" if len(groups) < len(blockers) else ""
    heading = f"The model cannot be exported: {counted(len(blockers), 'blocker')}{causes}."
    items = [Message(f"{number}. ", _entry(group)) for number, group in enumerate(groups, 1)]
    return Message.joined("\n\n", [Message.joined("\n", [heading, *_lead(blockers)]), *items])


def by_cause(blockers: Sequence[Blocker]) -> list[list[Blocker]]:
    """Group the blockers that differ only in their place, in order of first appearance."""
    groups: defaultdict[Hashable, list[Blocker]] = defaultdict(list)
    for blocker in blockers:
        groups[blocker.code, blocker.reason, blocker.origin.call].append(blocker)
    return list(groups.values())


def best_step(blockers: Sequence[Blocker]) -> tuple[Remedy, int] | None:
    """Find the step that removes the most blockers with no change to the model, and their count."""
    steps: dict[str, Remedy] = {}  # by repr, since an option's value may be a list
    removed: Counter[str] = Counter()
    for blocker in blockers:
        own = {repr(r): r for r in blocker.remedies if isinstance(r, (Deploy, SetOption))}
        steps |= own
        removed.update(own.keys())
    # Of equals, a deployment wins: it keeps the model's values.
    best = max(steps, key=lambda key: (removed[key], isinstance(steps[key], Deploy)), default=None)
    return None if best is None else (steps[best], removed[best])


def _lead(blockers: Sequence[Blocker]) -> Iterator[str]:
    if len(blockers) > 1 and (best := best_step(blockers)):
        step, count = best
        share = "all" if count == len(blockers) else str(count)
        yield Message("First, ", step.message, f". That removes {share} of them.")


def _entry(group: Sequence[Blocker]) -> str:
    first = group[0]
    if len(group) == 1:
        return first.message
    origins = [blocker.origin for blocker in group]
    modules = dict.fromkeys(repr(o.module) if o.module else "the model itself" for o in origins)
    lines = list({o.location: o for o in origins if o.file}.values())
    places = [f"at {o.location}: {o.source}".rstrip(": ") for o in lines[:_PLACES_SHOWN]]
    if len(lines) > _PLACES_SHOWN:
        places.append(f"and at {counted(len(lines) - _PLACES_SHOWN, 'more line')}")
    return Message.joined(
        "\n   ",
        [
            Message(f"{first.origin.call}, {len(group)} times: ", first.reason),
            f"in {listed(modules, _PLACES_SHOWN)}",
            *places,
            Message("Way out: ", any_of(_remedies(group)), "."),
        ],
    )


def _remedies(group: Sequence[Blocker]) -> list[Remedy]:
    """Merge the remedies of a group. One that stopped before a single place would drop branches."""
    every = [remedy for blocker in group for remedy in blocker.remedies]
    stops = list(dict.fromkeys(r.modules for r in every if isinstance(r, StopAt)))
    modules = tuple(dict.fromkeys(module for stop in stops for module in stop))
    is_usable = len(stops) == 1 or (all(stops) and len(modules) <= _MOST_STOPS)
    merged = StopAt(modules if is_usable else ())
    kept = (merged if isinstance(remedy, StopAt) else remedy for remedy in every)
    return list({repr(remedy): remedy for remedy in kept}.values())
