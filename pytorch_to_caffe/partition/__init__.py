"""Splits a graph between a chip and its host, and knows no vendor."""

from .plan import HostStep, NetStep, Plan, Port, Step

__all__ = ["HostStep", "NetStep", "Plan", "Port", "Step"]
