"""A target of the user's own: a built-in one, with other layers, limits and schema."""

from .declaration import Declaration
from .target import Declared
