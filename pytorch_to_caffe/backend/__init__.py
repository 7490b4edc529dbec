"""From graphs to files: ``emit`` writes a net's layers, and ``host`` the host's Python and C."""
