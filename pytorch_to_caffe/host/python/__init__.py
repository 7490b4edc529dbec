"""Writes ``host.py``."""

from .module import python_module

__all__ = ["python_module"]
