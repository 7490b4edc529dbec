"""Refusals as data: what is wrong, where it is, and the ways out.

Nothing here imports PyTorch. Python, the command line and JSON each render the same objects.
"""

from .arguments import Flag, as_list
from .blocker import Blocker, Code
from .causes import Cause, cause_of
from .errors import ExportError, SaveError, Unsupported, VerificationError
from .message import Message, Setting, Style, python_style, render
from .origin import THE_INPUT, THE_MODEL, THE_OUTPUT, Origin
from .remedies import USUAL_REMEDIES, AddConverter, Advice, Deploy, Remedy, SetOption, StopAt

__all__ = [
    "THE_INPUT",
    "THE_MODEL",
    "THE_OUTPUT",
    "USUAL_REMEDIES",
    "AddConverter",
    "Advice",
    "Blocker",
    "Cause",
    "Code",
    "Deploy",
    "ExportError",
    "Flag",
    "Message",
    "Origin",
    "Remedy",
    "SaveError",
    "SetOption",
    "Setting",
    "StopAt",
    "Style",
    "Unsupported",
    "VerificationError",
    "as_list",
    "cause_of",
    "python_style",
    "render",
]
