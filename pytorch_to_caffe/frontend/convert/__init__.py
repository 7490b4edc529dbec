"""Stage 2: turn a trace into a graph that knows no target.

``converters`` has one small function per PyTorch operator. They are written in ``primitives`` and
in arithmetic on ``Value``, which add nodes through the ``builder``. ``driver`` walks the trace.
"""
