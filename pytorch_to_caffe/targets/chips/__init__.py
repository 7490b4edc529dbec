"""What INT8 accelerators have in common: they compute on feature maps, mostly by convolutions."""
