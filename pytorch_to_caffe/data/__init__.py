"""Turns the user's images and tensors into samples for a model. Start at ``loading``."""
