"""What INT8 costs a net, and how to win it back. Nothing here knows a vendor.

A target describes its arithmetic as a ``scheme.Scheme``. ``rounded`` runs a Plan in that
arithmetic, ``simulation`` measures the loss, and ``tuning`` chooses weights that lose less.
"""
