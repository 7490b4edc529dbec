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
_TO_SIMULATE_A_FOLDER = {
    *("samples", "calibration", "task", "metric", "min_agreement", "dumps", "net"),
    "worst_samples",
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
    flags.deployment = paths.deployment(flags)
    simulates = flags.command == "simulate" or (flags.command == "report" and flags.samples)
    simulates_folder = simulates and flags.deployment
    for name in given:
        needed = NEEDS.get(name)
        is_stored = simulates_folder and needed == "calibration"
        is_off = getattr(flags, name) in (False, 0)
        if needed and not (is_stored or is_off or getattr(flags, needed)):
            needed = "samples" if flags.deployment and needed == "calibration" else needed
            command.error(f"--{name} needs --{needed}".replace("_", "-"))
    if problem := _int8_problem(flags):
        command.error(problem)
    if flags.deployment:
        allowed = _FOR_A_FOLDER if "files" not in given else {*given} - {"dumps", "classic_names"}
        allowed = allowed | _TO_SIMULATE_A_FOLDER if simulates_folder else allowed
        for name in (name for name in given if name not in allowed):
            command.error(f"a deployment's folder takes no --{name.replace('_', '-')}")
    elif hasattr(flags, "weights") and paths.names_caffe_files(flags):
        if flags.model.lower().endswith(".caffemodel"):
            command.error("give the prototxt as MODEL, and the caffemodel with --weights")
        for name in sorted({"model_key", "weights_key", "allow_surplus_keys"}.intersection(given)):
            command.error(f"Caffe files take no --{name.replace('_', '-')}")
    elif getattr(flags, "input", []) is None:
        takes_folder = flags.command in paths.TAKE_A_FOLDER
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
    if getattr(flags, "worst_samples", None) and flags.format not in ("html", "json"):
        command.error("--worst-samples needs a report in HTML or JSON, such as -o report.html")
    return flags


def _int8_problem(flags: Namespace) -> str | None:
    """Tell which flag about INT8 cannot apply, as far as the command line shows it."""
    if not hasattr(flags, "simulate_int8"):
        return None
    compares_dumps = flags.command == "simulate" and flags.dumps
    if compares_dumps and not flags.samples:
        return "--dumps needs --samples"
    if flags.simulate_int8 and not flags.calibration:
        if not flags.deployment:
            return "simulating INT8 needs --calibration"
        if flags.command == "simulate" and not flags.samples:
            return "simulating a deployment's folder needs --samples"
    if getattr(flags, "worst_samples", None) and flags.simulate_int8 is False:
        return "--worst-samples does not go with --no-simulate-int8"
    if flags.min_agreement or flags.metric:
        flag = "--metric" if flags.metric else "--min-agreement"
        if compares_dumps or flags.simulate_int8 is False:
            return (
                f"{flag} does not go with {'--dumps' if compares_dumps else '--no-simulate-int8'}"
            )
    return None
