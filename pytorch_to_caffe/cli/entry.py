"""Runs one command, and turns whatever becomes of it into output and an exit status."""

from __future__ import annotations

import gc
import sys
import traceback
from collections.abc import Sequence

from . import terminal
from .commands import run
from .failures import explain
from .outcome import Outcome
from .parser import UsageError, parse

_FAILED, _MISUSED, _INTERRUPTED = 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        flags = parse(words)
        with terminal.stdout_reserved(), terminal.progress() as step:
            outcome = run(flags, step)
    except (Exception, KeyboardInterrupt) as error:
        if "--traceback" in words:
            traceback.print_exception(error)
        outcome = Outcome({}, error=error)
    finally:
        if argv is not None:  # the command's own process ends sooner with its objects frozen
            gc.unfreeze()
    # Read from the words, since they also hold for a command line that could not be parsed.
    if "--json" in words:
        terminal.show(outcome.as_json())
    elif outcome.view is not None:
        terminal.show(outcome.view)
    if outcome.error is None:
        return 0
    terminal.show_error(explain(outcome.error))
    if isinstance(outcome.error, KeyboardInterrupt):
        return _INTERRUPTED
    return _MISUSED if isinstance(outcome.error, UsageError) else _FAILED
