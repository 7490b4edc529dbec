"""Puts the board's files together, with the Makefile that builds them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from importlib import resources
from string import Template

from torch import Tensor

from ...tasks import last_step_of
from .chip import PcNets, Runner
from .program import Program
from .self_test import Simulate, self_test

BOARD = "board"

_RULE = """
{name}: $(SOURCES) board/{file}
\t{compiler} $(INCLUDES) {flags}-c board/{file} -o board/{name}.o
\t$(call build,{name},{linker},{libraries})
"""


def board_files(
    program: Program,
    pc: PcNets,
    runner: Runner | None,
    sample: Sequence[Tensor],
    simulate: Simulate,
) -> dict[str, bytes]:
    """Give the contents of each file, by its path in the deployment's folder."""
    files = {
        each.name: each.read_bytes() for each in (resources.files(__package__) / "c").iterdir()
    }
    files |= {"model.c": program.text.encode(), "model.bin": program.source.constants.file()}
    files |= {"pc.c": pc.source.encode(), "pc.bin": pc.weights}
    files["self_test.bin"] = b"".join(self_test(program, sample, simulate))
    rules = _rule("pc", "pc.c", "", "")
    if runner:
        files[runner.source.name] = runner.source.read_bytes()
        rules += _rule(runner.name, runner.source.name, runner.flags, runner.libraries)
    names = " ".join(["pc", *([runner.name] if runner else [])])
    makefile = Template(files.pop("Makefile.in").decode()).safe_substitute(names=names) + rules
    return {f"{BOARD}/{name}": x for name, x in files.items()} | {"Makefile": makefile.encode()}


def _rule(name: str, file: str, flags: str, libraries: str) -> str:
    is_c = file.endswith(".c")
    compiler, linker = (
        ("$(CC) $(NEEDED) $(CFLAGS)", "$(CC)")
        if is_c
        else ("$(CXX) -std=c++17 $(CXXFLAGS)", "$(CXX)")
    )
    parts = {"compiler": compiler, "linker": linker, "libraries": libraries}
    return _RULE.format(name=name, file=file, flags=flags and f"{flags} ", **parts)


def board_readme(program: Program, pc: PcNets, runner: Runner | None) -> Iterator[str]:
    """Give lines of Markdown."""
    plan, takes_frames = program.staged.plan, any(program.frames.values())
    yield f"`make pc` needs only a C compiler. Its `app` runs the nets {pc.arithmetic}."
    yield from ["", "```sh", "make pc"]
    if takes_frames:
        yield "./app image.ppm"
        yield "ffmpeg -i video.mp4 -f rawvideo -pix_fmt nv12 - | ./app --raw nv12:1920x1080"
    else:
        yield "./app inputs.bin  # each input as raw float32, in the model's order"
    yield from [
        "./app --self-test > times.csv",
        "pytorch-to-caffe report . --timings times.csv",
        "```",
        "",
    ]
    shown = (
        "the task's results"
        if last_step_of(plan.task)
        else "the raw outputs, as there is no built-in task"
    )
    yield f"`app` prints one line of JSON for each frame, with {shown}."
    yield "`board/board.h` shows how to call the same code from a program of your own."
    yield from ["", *runner.about] if runner else ()
