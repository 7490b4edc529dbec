"""The two sets that the stock rules join."""

from ..rule import RuleSet

ALWAYS = RuleSet()
"""For the cases that a layer gets wrong, or cannot take, even in a target that has it."""
FALLBACKS = RuleSet()
"""For an op type whose layer the target lacks."""
