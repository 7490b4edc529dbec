"""Reads what ``caffe time`` prints."""

from __future__ import annotations

import re

from ...diagnostics import Message, Setting
from .measurements import Timings

_LOG_LINE = re.compile(r"\b[IWEF]\d{4,8} \d\d:\d\d:\d\d\.\d+ +\d+ \S+:\d+\] ")
_FATAL = re.compile(r"\bF\d{4,8} [\d:.]+ +\d+ (.+)")
_FORWARD = re.compile(r"(.*\S)\s+forward: (\S+) ms\.?")
_NUMBER = re.compile(r"\d+(\.\d+)?(e[+-]?0?\d\d?)?")  # Windows prints three digits in an exponent


def is_caffe_log(text: str) -> bool:
    return bool(_LOG_LINE.search(text) or re.search(r"\sforward: \S+ ms", text))


def read_caffe_log(text: str) -> Timings:
    """Read the forward times. The backward ones mean nothing for a deployed net."""
    if fatal := _FATAL.search(text):
        raise ValueError(Message(f"Caffe aborted with {fatal[1].strip()!r}", _advice(fatal[1])))
    if text.count("Average time per layer") > text.count("Average Forward pass"):
        raise ValueError("the log is cut off in its list of layers")
    measurements = []
    for number, line in enumerate(text.split("\n"), 1):
        message = _LOG_LINE.split(line, maxsplit=1)[-1].strip()
        if re.search(r"\sforward:", message):
            found = _FORWARD.fullmatch(message)
            if not found or not _NUMBER.fullmatch(found[2]):
                raise ValueError(f"line {number} is damaged: {message!r}")
            measurements.append((found[1], float(found[2])))
    if not measurements:
        raise ValueError("the log ends before the layers' times. Save all that caffe time prints")
    training = "Caffe timed the net in its TRAIN phase. Give caffe time the option -phase TEST."
    return Timings(measurements, [training] if "phase: TRAIN" in text else [])


def _advice(fatal: str) -> str:
    if "Not Implemented" not in fatal:
        return ""
    return Message(
        ". caffe time also runs backward, which that layer cannot. "
        "Time the forward pass alone into a CSV, or end the export before it with ",
        Setting("stop_at"),
    )
