"""The entry points. ``compile`` makes a Plan, and each result is a view of one."""
