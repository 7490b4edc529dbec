"""Stage 2: turn each traced operator into Caffe layers.

``value`` and ``builder`` make layers, ``primitives`` are the few operations that a target may
spell in its own way, ``registry`` maps operators to converters, and ``driver`` walks the trace.
"""
