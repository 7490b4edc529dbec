"""The two streams: stdout carries the result and nothing else, stderr all the rest."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout

from rich.console import Console, RenderableType
from rich.text import Text

from ..diagnostics.wording import printable

Step = Callable[[str], None]

_STDOUT, _STDERR = 1, 2


def plain(text: str, style: str = "") -> Text:
    """Text from a model or a file, which must not be read as markup or steer the terminal."""
    return Text(printable(text), style)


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
    lines = Text("\n").join(map(plain, message.split("\n")))
    Console(stderr=True).print(Text.assemble(("error: ", "bold red"), lines), soft_wrap=True)


@contextmanager
def progress() -> Iterator[Step]:
    """Yields a function that names the step at hand. Only a terminal shows it."""
    console = Console(stderr=True)
    with ExitStack() as shown:

        def step(name: str) -> None:
            shown.close()
            if name and console.is_terminal:
                shown.enter_context(console.status(plain(name)))

        yield step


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
