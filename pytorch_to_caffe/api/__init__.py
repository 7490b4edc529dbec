"""The entry points: each runs the stages in order, and returns a result."""
