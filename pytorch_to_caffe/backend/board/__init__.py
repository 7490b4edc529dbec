"""Writes the program for a board: frames in, results out.

``c`` holds the library, which is the same in every folder. ``model.c`` describes one deployment to
it, and a target adds the runner that calls its chip.
"""

from .chip import Chip, PcNets, Runner
from .files import BOARD, board_files, board_readme
from .float_nets import float_nets
from .program import Program
