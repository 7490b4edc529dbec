"""``board.h`` in a program of the user's, and on the boards' own processors."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from .support import NEW_DPU, SANITIZED, STRICT, assert_same, deployed, gated, make, results, run

ARM = {"aarch64-linux-gnu": "qemu-aarch64", "arm-linux-gnueabihf": "qemu-arm"}


def test_two_deployments_live_in_one_program(classifier, images, tmp_path):
    deployed(gated(), images, other := tmp_path / "other", task="classify", target=NEW_DPU)
    folders = {"first": classifier, "second": other}
    compiler = ["cc", "-std=c99", "-ffp-contract=off", *SANITIZED.split(), f"-I{other}/board"]
    for name, folder in folders.items():
        for part in "model", "pc":
            names = f"-DBOARD_MODEL={name}", f"-DBOARD_PC={name}_pc"
            source = "-c", folder / f"board/{part}.c", "-o", tmp_path / f"{name}_{part}.o"
            subprocess.run([*compiler, *names, *source], check=True)
    library = [other / f"board/{name}.c" for name in ("board", "frames", "results")]
    sources = Path(__file__).with_name("two_boards.c"), *library, *tmp_path.glob("*.o")
    subprocess.run([*compiler, *sources, "-lm", "-o", tmp_path / "both"], check=True)

    frame = np.random.default_rng(0).bytes(40 * 45)
    apps = classifier / "app", make(other, "pc")
    wanted = [results(app, "--raw", "nv12:40x30", given=frame)[0]["classes"][0] for app in apps]
    assert results(tmp_path / "both", *folders.values(), given=frame) == wanted


def test_only_a_runner_allocates(classifier, tmp_path):
    sources = [classifier / f"board/{name}.c" for name in ("board", "frames", "results", "model")]
    subprocess.run(["cc", "-r", "-nostdlib", *sources, "-o", tmp_path / "all.o"], check=True)
    used = subprocess.check_output(["nm", "-u", tmp_path / "all.o"], text=True)
    assert "fread" in used and "alloc" not in used and "qsort" not in used


@pytest.mark.parametrize("machine", ARM)
def test_arm_gives_the_same_results(machine, classifier, images, tmp_path):
    folder = shutil.copytree(classifier, tmp_path / "copy")
    app = make(folder, "pc", f"CC={machine}-gcc", "LDFLAGS=-static", flags=f"{STRICT} -O3")
    assert_same(results(ARM[machine], app, *images), results(classifier / "app", *images))
    assert run(ARM[machine], app, "--self-test")[0] == 0
