"""From a model to a Plan. ``driver`` runs the stages in order."""

from .driver import compile
from .frontend import Frontend
