"""What a generated C file holds before its steps: the constants and the kernels that they use."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator

from ..constants import Constant, Constants
from ..formulas import FUNCTIONS
from ..library import called_in, needed, read_source
from .syntax import braced, in_float, literal

INCLUDES = """\
#include <math.h>
#include <stdint.h>
#include <string.h>

#ifdef __clang__
#pragma STDC FP_CONTRACT OFF /* round each product, as GCC does with -std=c99 */
#endif"""


def prelude(constants: Constants, code: str, struct: str) -> list[str]:
    """Give the parts that this code needs. ``struct`` names the type of the constants' file."""
    declared = "\n".join(_constants(constants, set(re.findall(r"\w+", code)), struct))
    return [declared, *needed(_library(), called_in(code))]


def _constants(constants: Constants, words: set[str], struct: str) -> Iterator[str]:
    def declared(one: Constant) -> str:
        return f"{one.c_type} {one.name}[{one.array.size}]"

    if constants.in_file:
        yield f"/* The contents of the .bin file. */\nstruct {struct} {{"
        yield from (f"    {declared(one)};" for one in constants.in_file)
        yield "};"
    for one in constants.in_source:
        if one.name in words:
            numbers = braced(map(literal if one.is_float else str, one.array.flat))
            code = f"static const {declared(one)} = {numbers};"
            yield textwrap.fill(code, 100, subsequent_indent="    ", break_on_hyphens=False)


def _library() -> list[str]:
    basics, kernels = (
        re.split(r"(?<=^})\n\n", read_source(__package__, name), flags=re.MULTILINE)
        for name in ("basics.c", "kernels.c")
    )
    formulas = []
    for head, formula in FUNCTIONS.items():
        typed = re.sub(r"\w+(?=[,)])", r"float \g<0>", head)
        formulas.append(f"static inline float {typed}\n{{\n    return {in_float(formula)};\n}}")
    return [*basics, *formulas, *kernels]
