"""What each target supports, found by exporting one sample call of every operator."""

from .sample import Sample
from .samples import SAMPLES
from .support import Support, markdown_table, support
