"""Rewrites of a graph, in order: ``substitute``, ``partition``, ``legalize``, ``optimize``."""
