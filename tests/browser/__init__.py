"""The report page in Chromium. Run these with ``./run browser``."""
