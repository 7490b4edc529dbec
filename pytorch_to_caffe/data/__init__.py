"""Turns the user's photographs and tensors into samples for a model. Start at ``loading``."""
