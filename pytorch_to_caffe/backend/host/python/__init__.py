"""Writes ``host.py``."""

from .module import python_module
