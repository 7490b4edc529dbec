"""Finds out what a closed tool can read: tiny nets go in, and a declared target comes out."""

from .folder import Finding, judge, write_probes
from .target_file import updated_target
