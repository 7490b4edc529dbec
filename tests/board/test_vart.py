"""The real XIR reads our ``.xmodel`` files, and ``make vart`` runs through the real VART."""

import os
import shutil
import subprocess

import pytest
import torch

from sweeps.xmodel import random_case
from tests.xmodel_reader import Xmodel, nets_of

from .chips import STAND_INS, assert_each_failure_is_clean, on_chip
from .support import NEW_DPU, OLD_DPU, STRICT, deployed, gated, make, results


@pytest.fixture(scope="module")
def compile_nets(tmp_path_factory):
    """Give a function that runs a folder's ``compile.sh``."""
    tools, compiler = tmp_path_factory.mktemp("tools"), ["c++", "-std=c++17", "-o"]
    libraries = "-lvart-runner", "-lxir", "-lglog"
    for name, source in (
        ("vai_c_xir", ["vai_c_xir.cpp"]),
        ("dpu.so", ["dpu.cpp", "-shared", "-fPIC"]),
    ):
        subprocess.run([*compiler, tools / name, *source, *libraries], cwd=STAND_INS, check=True)
    env = {"PATH": f"{tools}:{os.environ['PATH']}", "STAND_IN_RUNNER": str(tools / "dpu.so")}
    return lambda folder: subprocess.run([folder / "compile.sh"], env=env).returncode


def dpu(folder):
    def net(xmodel):
        inputs, outputs = (sorted(side, reverse=True) for side in (xmodel.inputs, xmodel.outputs))

        def compute(*given):
            return map(xmodel.run(dict(zip(inputs, given, strict=True))).get, outputs)

        return [xmodel.inputs[name].shape for name in inputs], compute

    return on_chip({stem: net(Xmodel(folder / s["xmodel"])) for stem, s in nets_of(folder).items()})


@pytest.fixture(scope="module", params=[1, 2], ids=["one frame", "a batch"])
def board(request, images, compile_nets, tmp_path_factory):
    """A folder whose nets have several outputs, with the programs ``pc`` and ``app``."""
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("vart")
    model = gated(lambda x: (x, x.relu().amax((2, 3)), x[:, 1:4]))
    deployed(model, images, folder, (request.param, 3, 24, 32))
    make(folder, "pc", flags=STRICT).rename(folder / "pc")
    assert compile_nets(folder) == 0
    make(folder, "vart")
    return folder


def test_vart_gives_what_the_pc_gives(board, images):
    assert results(board / "app", *images, run=dpu(board)) == results(board / "pc", *images)
    assert dpu(board)(board / "app", "--self-test")[0] == 0


def test_a_failing_dpu_leaks_nothing(board, images):
    assert_each_failure_is_clean(dpu(board), board / "app", *images[:2])


def test_files_that_do_not_fit_are_named(board, images, tmp_path):
    folder = shutil.copytree(board, tmp_path / "copy")
    first, second = sorted(folder.glob("compiled/*.xmodel"))

    def error(**variables):
        status, printed, errors = dpu(folder)(folder / "app", images[0], **variables)
        assert status == 1 and not printed
        return errors

    assert "and the host's code is for" in error(STAND_IN_MOVES_POSITIONS="1")
    shutil.copy(first, second)
    assert f"{second.name}" in error() and "Compile this folder's nets again" in error()
    shutil.copy(folder / f"{first.stem}_int.xmodel", first)
    assert "has 0 DPU subgraphs" in error()
    first.unlink()
    assert "Run compile.sh" in error()


@pytest.mark.parametrize("target", [OLD_DPU, NEW_DPU])
def test_xir_infers_the_same_shapes_for_random_nets(target, compile_nets, tmp_path):
    for seed in range(40):
        _, deployment, _ = random_case(seed, target)
        if deployment and deployment.nets:
            deployment.save(tmp_path / str(seed), simulation=False)
            assert compile_nets(tmp_path / str(seed)) == 0
    assert len(list(tmp_path.glob("*/compiled/*.xmodel"))) >= 25
