"""The two streams: stdout carries the result and nothing else, stderr all the rest."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

from rich.console import Console, RenderableType
from rich.text import Text

from ..diagnostics.progress import show_progress
from ..diagnostics.terminal import plain
from ..diagnostics.wording import printable

Step = Callable[[str], None]

_STDOUT, _STDERR = 1, 2


def lines(text: str) -> Text:
    """Like ``plain``, but line breaks stay."""
    return Text("\n").join(map(plain, text.split("\n")))


def show(view: RenderableType) -> None:
    """A string is written as it is."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 10_000  # a pipe has no edge to wrap at
    try:
        if isinstance(view, str):
            sys.stdout.write(view)
            sys.stdout.flush()
        else:
            console.print(view)
    except BrokenPipeError:  # as after `| head`; Python would fail again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), _STDOUT)


def show_error(message: str) -> None:
    Console(stderr=True).print(
        Text.assemble(("error: ", "bold red"), lines(message)), soft_wrap=True
    )


@contextmanager
def progress() -> Iterator[Step]:
    """Yield a function that names the step at hand. Only a terminal shows it, and long loops."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield lambda _: None
        return
    from rich import progress as bars  # slow to import

    label = bars.TextColumn("{task.description}", markup=False)
    columns = bars.SpinnerColumn(), label, bars.BarColumn(), bars.TaskProgressColumn()
    shown = bars.Progress(*columns, bars.TimeElapsedColumn(), console=console, transient=True)
    main = shown.add_task("", total=None)

    def step(name: str) -> None:
        shown.reset(main, description=printable(name))
        if name:
            shown.start()
            shown.refresh()
        else:
            shown.stop()

    def track(items: Iterable[Any], name: str, total: int | None) -> Iterator[Any]:
        task = shown.add_task(printable(name), total=total)
        try:
            for item in items:
                yield item
                shown.advance(task)
        finally:
            shown.remove_task(task)

    try:
        with show_progress(track):
            yield step
    finally:
        shown.stop()


@contextmanager
def stdout_reserved() -> Iterator[None]:
    """Whatever a model prints goes to stderr, even from native code or a child process."""
    stream = sys.stdout
    stream.flush()
    original = os.dup(_STDOUT)
    try:
        os.dup2(_STDERR, _STDOUT)
        with redirect_stdout(sys.stderr):
            yield
    finally:
        stream.flush()
        os.dup2(original, _STDOUT)
        os.close(original)
