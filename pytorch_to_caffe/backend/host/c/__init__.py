"""Writes ``host.h`` and ``host.c``."""

from .files import c_files
