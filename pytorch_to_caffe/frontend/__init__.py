"""From a model to a graph that knows no target: ``capture`` runs it, and ``convert`` builds it."""
