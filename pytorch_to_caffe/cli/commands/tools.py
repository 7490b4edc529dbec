"""The commands that take no model."""

from __future__ import annotations

import dataclasses
import sys
import warnings
from argparse import Namespace

from ... import runtimes
from .. import views
from ..outcome import Outcome
from ..terminal import Step, plain


def ops(flags: Namespace, step: Step) -> Outcome:
    from .. import catalog  # slow to import

    step("Exporting a sample of each operator")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the samples include deprecated operators
        if flags.markdown:
            table = catalog.markdown_table()
            return Outcome({"markdown": table}, table)
        rows = list(map(dataclasses.asdict, catalog.support(flags.target)))
    document = {"target": flags.target, "operators": rows}
    return Outcome(document, views.operators(document))


def install(flags: Namespace, step: Step) -> Outcome:
    name = flags.runtime
    step("")  # the installer shows its own progress
    if (environment := runtimes.environments().get(name)) and not environment.is_available:
        print(environment.notice, file=sys.stderr)
    home = runtimes.install_runtime(name, show_progress=sys.stderr.isatty())
    title = runtimes.environments()[name].title
    return Outcome({"folder": str(home)}, plain(f"{title} is installed in {home}"))
