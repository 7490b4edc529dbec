"""Comments, strings and numbers in C."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from ..formulas import MATH
from ..text import digits, one_line


def comment(lines: Sequence[str]) -> list[str]:
    """Write any text as a comment. A space breaks up each comment mark and each trigraph."""
    texts = [re.sub(r"\*(?=/)|/(?=\*)|\?(?=\?)", r"\g<0> ", one_line(line)) for line in lines]
    return [f"/* {text} */" for text in texts]


def string(text: str) -> str:
    """Write a string literal of UTF-8 bytes."""
    plain = set(range(32, 127)) - set(b'"\\?')
    encoded = text.encode(errors="backslashreplace")
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in encoded) + '"'


def literal(number: float) -> str:
    text = digits(number)
    return {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}.get(text, text + "f")


def in_float(formula: str) -> str:
    """Keep a formula's functions and numbers from computing in double."""
    formula = re.sub(r"\bexp\(", "exponential(", formula)
    return re.sub(rf"\b(?:{'|'.join(MATH)})(?=\()|\d+\.\d+", r"\g<0>f", formula)


def braced(items: Iterable[object]) -> str:
    return "{" + ", ".join(map(str, items)) + "}"


def array(element_type: str, items: Sequence[object]) -> str:
    """Write an array in an expression. C has no empty arrays."""
    return f"({element_type}[]){braced(items)}" if items else "NULL"
