"""What INT8 accelerators have in common: they compute on maps, mostly by convolutions."""
