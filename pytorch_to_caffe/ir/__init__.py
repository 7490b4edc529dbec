"""The graph that every stage after capture works on."""
