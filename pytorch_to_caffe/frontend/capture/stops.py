"""Turns ``stop_at`` into the module calls whose results become the outputs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ...diagnostics import ExportError, Message, Setting
from .nesting import named_leaves
from .scope import enclosing


class Call(NamedTuple):
    """One call of a module at which the export may stop."""

    path: str
    """The path that the call is charged to. It is known only in a traced pass."""
    results: list[tuple[str | None, Tensor]]
    findings: list[int]
    """How long the trace's lists of findings were when it returned."""


Calls = dict[nn.Module, list[Call]]


class Stops:
    """Finds the modules to stop at. An entry is a path, or else an ``fnmatch`` pattern."""

    def __init__(self, modules: Mapping[str, nn.Module], entries: Sequence[str]) -> None:
        self._modules = modules
        self._matches = [(entry, self._match(entry)) for entry in entries]
        self._chosen: dict[str, list[int] | None] = {}
        """For each path, which calls of its module count. None stands for all."""

    def __bool__(self) -> bool:
        return bool(self._matches)

    @property
    def paths(self) -> list[str]:
        """The modules that give the outputs, in order. The first trace narrows patterns down."""
        return list(self._chosen or (path for _, paths in self._matches for path in paths))

    @contextmanager
    def watching(self, position: Callable[[], tuple[str, list[int]]]) -> Iterator[Calls]:
        """Collect the calls of the modules. ``position`` tells where the trace is."""
        calls: Calls = {self._modules[path]: [] for path in self.paths}

        def keep(made: list[Call], _: nn.Module, __: Any, output: Any) -> None:
            # Copies, because later code may change the originals in place.
            results = [(n, t.clone()) for n, t in named_leaves(output) if isinstance(t, Tensor)]
            path, findings = position()
            made.append(Call(path, results, findings))

        with ExitStack() as hooks:
            for module, made in calls.items():
                hooks.enter_context(module.register_forward_hook(functools.partial(keep, made)))
            yield calls

    def select(self, calls: Calls) -> list[Call]:
        """Pick the calls that give the outputs."""
        self._chosen = self._chosen or self._choose(calls)
        selected: dict[int, Call] = {}
        for path, numbers in self._chosen.items():
            made = calls[self._modules[path]]
            own = [call for n, call in enumerate(made) if numbers is None or n in numbers]
            if not any(call.results for call in own):
                raise _never_ran(path)
            selected |= {id(call): call for call in own}
        return list(selected.values())

    def _choose(self, calls: Calls) -> dict[str, list[int] | None]:
        chosen: dict[str, list[int] | None] = {}
        for entry, paths in self._matches:
            ran = {}
            for path in paths:
                made = calls[self._modules[path]]
                # A shared module stops only where it is called under this path.
                own = [n for n, call in enumerate(made) if call.path == path and call.results]
                if own or path == entry:
                    ran[path] = own if 0 < len(own) < len(made) else None
            if not ran:
                raise _never_ran(entry)
            chosen |= {path: ran[path] for path in ran if ran.keys().isdisjoint(enclosing(path))}
        return chosen

    def _match(self, entry: str) -> list[str]:
        paths = []
        if isinstance(entry, str):
            matching = (path for path in self._modules if path and fnmatchcase(path, entry))
            paths = [entry] if entry in self._modules else list(matching)
        if not paths:
            raise _bad_stop(
                f"names {entry!r}, which is no module and matches none. "
                "Use a path from named_modules(), or a pattern such as 'head.*'."
            )
        eager = [p for p in paths if not isinstance(self._modules[p], torch.jit.ScriptModule)]
        if eager != paths:
            hidden = next(path for path in paths if path not in eager)
            if not set(eager) & set(enclosing(hidden)):
                raise _bad_stop(f"cannot see {hidden!r}, which is scripted. Use the eager model.")
        return eager


def _never_ran(entry: str) -> ExportError:
    return _bad_stop(f"names {entry!r}, which never ran or returned no tensor.")


def _bad_stop(problem: str) -> ExportError:
    return ExportError(Message(Setting("stop_at"), " ", problem))
