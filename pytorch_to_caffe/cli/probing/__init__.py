"""Finds out what a closed tool can read: tiny nets go in, and a declared target comes out."""

from .folder import Finding, declaration_from, judge, write_probes
