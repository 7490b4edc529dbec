"""Reads the command line. Nothing here imports PyTorch, so that a mistake is answered at once."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from importlib import metadata
from typing import NoReturn

from ..diagnostics import ExportError
from . import paths
from .flags import COMMANDS, NEEDS

_FOR_A_FOLDER = {
    *("command", "model", "json", "traceback", "runtime", "tolerance", "layers", "no_verify"),
    *("trust", "report", "format", "by", "depth", "timings"),
}


class UsageError(ExportError):
    """The command line itself is wrong."""


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def parsers() -> tuple[ArgumentParser, dict[str, ArgumentParser]]:
    """Build the parser of the whole line, and that of each command.

    Each flag is a promise to scripts, so none can be abbreviated.
    """
    parser = _Parser(
        prog="pytorch-to-caffe", description="Export PyTorch models to Caffe.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=metadata.version("pytorch_to_caffe"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (purpose, groups) in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        for add_flags in groups:
            add_flags(command)
        command.add_argument("--json", action="store_true", help="print one JSON document")
        command.add_argument("--traceback", action="store_true", help="show where an error arose")
    return parser, dict(commands.choices)


def parse(words: Sequence[str]) -> Namespace:
    parser, commands = parsers()
    flags = parser.parse_args(words)
    command = commands[flags.command]
    given = [name for name, value in vars(flags).items() if value != command.get_default(name)]
    for name in given:
        if (needed := NEEDS.get(name)) and not getattr(flags, needed):
            command.error(f"--{name} needs --{needed}".replace("_", "-"))
    if getattr(flags, "simulate_int8", None) and not flags.calibration:
        command.error("simulating INT8 needs --calibration")
    if flags.command == "simulate" and flags.dumps and not flags.samples:
        command.error("--dumps needs --samples")
    flags.deployment = paths.deployment(flags)
    if flags.deployment:
        allowed = _FOR_A_FOLDER if "files" not in given else {*given} - {"dumps", "classic_names"}
        for name in (name for name in given if name not in allowed):
            command.error(f"a deployment's folder takes no --{name.replace('_', '-')}")
    elif getattr(flags, "input", []) is None:
        takes_folder = flags.command in ("verify", "report")
        start = f"{flags.model} is no deployment's folder, so " if takes_folder else ""
        command.error(f"{start}the argument -i/--input is required")
    samples = getattr(flags, "samples", [])
    if len(samples) > 1 and any(text.isdecimal() for text in samples):
        command.error("--samples takes one number, or files. Give one or the other")
    limits = dict(getattr(flags, "max_change", []))
    if len(limits) > 1 and "" in limits:
        command.error("--max-change takes one number, or NAME=X for each change")
    try:
        files = paths.outputs(flags)
        flags.reads, flags.writes = paths.inputs(flags, files.values()), files
    except ArgumentTypeError as error:
        command.error(str(error))
    return flags
