"""What NNIE brings to check its nets."""

from ...runtimes.tooling import Tooling
from .dumps import NamedDumps, NumberedDumps

TOOLING = Tooling(dump_readers=[NamedDumps, NumberedDumps])
