"""Every speed and memory figure of the docs, as ratios within one run. Linux only.

python -m benchmarks [export] [release] [command] [imports] [scaling] [inference] [host] [board]
"""

from __future__ import annotations

import os
import sys

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

from . import board, command, export, host, imports, inference, release, scaling

PARTS = {
    "export": export,
    "release": release,
    "command": command,
    "imports": imports,
    "scaling": scaling,
    "inference": inference,
    "host": host,
    "board": board,
}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= PARTS.keys():
        sys.exit(__doc__)
    for name in sys.argv[1:] or PARTS:
        PARTS[name].main()
