"""Refusals as data."""
