"""HiSilicon NNIE."""

from .target import Nnie
