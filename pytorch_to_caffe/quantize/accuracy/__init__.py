"""How well a net in INT8 agrees with the float model, and whether that is enough to ship."""
