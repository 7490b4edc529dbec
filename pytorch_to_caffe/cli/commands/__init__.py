"""What each command does. None of them prints: each returns what there is to show."""

from __future__ import annotations

import importlib
import logging
import sys
from argparse import Namespace
from logging.handlers import BufferingHandler

from ..imports import long_lived
from ..outcome import Outcome
from ..terminal import Step

_MODULES = {  # each has a function of the command's name, and is imported only for it
    **dict.fromkeys(["convert", "check", "verify", "report"], "nets"),
    **dict.fromkeys(["ops", "install"], "tools"),
    "deploy": "deployments",
    "simulate": "int8",
    "probe": "probe",
}


def run(flags: Namespace, step: Step) -> Outcome:
    """Run the command, and note what the library logs as warnings meanwhile."""
    step("Starting PyTorch")
    name = "deployments" if flags.deployment else _MODULES[flags.command]
    with long_lived():
        module = importlib.import_module(f".{name}", __name__)
    logger, noted = logging.getLogger("pytorch_to_caffe"), BufferingHandler(sys.maxsize)
    noted.setLevel(logging.WARNING)
    flags.logged = noted.buffer
    logger.addHandler(noted)
    try:
        return getattr(module, flags.command)(flags, step)
    finally:
        logger.removeHandler(noted)
