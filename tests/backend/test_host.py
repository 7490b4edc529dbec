"""The host's files as a user meets them: nets, text, errors, memory and the chips' buffers."""

import ast
import ctypes
import math
import re
import runpy
import subprocess

import numpy as np
import pytest
import torch
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe.backend.host import host_files
from pytorch_to_caffe.diagnostics import Origin
from pytorch_to_caffe.ir import Blob, Graph, ops
from pytorch_to_caffe.ir.plan import HostStep, NetStep, Plan
from pytorch_to_caffe.targets import find_target
from pytorch_to_caffe.verify.compiled_host import NO_LEAK_CHECK, CompiledHost, HostError, compile_c
from sweeps.host_c import STRICT, WARNINGS
from tests.backend.host_support import LANGUAGES, Host, graph_of, plan_of
from tests.support import Net, assert_close

CHIPS = "dpu", "nnie", "rknn", "rknn:chip=rv1106"
FORMATS = [one for chip in CHIPS for one in find_target(chip).bundler().buffers]


def gated_reader(m, x):
    x = m.first(x).relu()
    x = m.second(x * m.gate(x.mean((2, 3), keepdim=True)).sigmoid())
    return m.lstm(x.mean(2).permute(2, 0, 1))[0].log_softmax(2), m.last(x)


@pytest.mark.parametrize("target", ["dpu", "nnie"])
def test_a_saved_deployment_in_both_languages(target, tmp_path):
    model = Net(
        gated_reader,
        first=nn.Conv2d(3, 32, 5, padding=2),
        gate=nn.Conv2d(32, 32, 1),
        second=nn.Conv2d(32, 32, 3),
        last=nn.GELU(),
        lstm=nn.LSTM(32, 6, bidirectional=True),
    ).eval()
    p2c.deploy(model, torch.randn(1, 3, 48, 48), target=target).save(tmp_path)
    forward, x = p2c.SavedDeployment(tmp_path).forward("builtin"), torch.randn(1, 3, 48, 48)
    for run in runpy.run_path(str(tmp_path / "host.py"))["run"], CompiledHost(tmp_path, STRICT).run:
        for got, expected in zip(run(forward, x.numpy()), model(x), strict=True):
            assert_close(got, expected)
    source = (tmp_path / "host.py").read_text()
    assert [
        ast.unparse(n) for n in ast.walk(ast.parse(source)) if "Import" in type(n).__name__
    ] == ["import numpy as np"]
    for text in source, (tmp_path / "host.c").read_text():
        assert re.search(r"test_host\.py:\d+: return m\.lstm\(x\.mean\(2\)", text)
        assert "last: F.gelu" in text
        assert __file__ not in text
    assert f"`read_{target}`" in (tmp_path / "README.md").read_text()


TEXTS = [
    'a "quoted\' """ name \\',
    "*/ int broken; /* /*/",
    "??/\n??/ ???= \\\nraise SystemExit\r#error \x0c \0",
    "卷积.é \u202e \u2028 {0} {} %s $name",
    *("int", "lambda", "np", "arena", "forward", "sigmoid", "0", "", "top_k(", "HOST_BAD_INDEX"),
]


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    """Nets and host steps in turn, with awkward text in every place that holds the user's."""
    folder = tmp_path_factory.mktemp("chain")
    source = folder / "model ??= é.py"
    source.write_text('y = x  # */ """ ??/ \\\n')
    steps, names = [], ["the input"]
    for number, text in enumerate(TEXTS):
        graph = Graph([Blob((2, 3), name=names[-1])])
        origin = Origin(text, text, text, file=str(source), line=1)
        graph.outputs = [graph.add(ops.Affine(1.0, 1.0), *graph.inputs, origin=origin)]
        graph.nodes[0].name = graph.outputs[0].name = text
        names += [text, f"{text} from the net"]
        blob = text.replace("\0", "")
        net = Graph([Blob((1, 6, 1, 1), name=blob)], [], [Blob((1, 6, 1, 1), name=blob)])
        steps += [
            HostStep.of(f"host_{number}", graph, [text], not number),
            NetStep(f"n{number}", net, names[-2:-1], names[-1:]),
        ]
    outputs = [names[-1], names[0], names[2], names[2]]
    return Host(Plan(names[:1], steps, outputs, dict.fromkeys(names, (2, 3))), folder)


def negate_in_one_buffer(seen):
    """Like pycaffe, this ``forward`` gives the same memory every time."""
    memory = np.empty((1, 6, 1, 1), np.float32)

    def forward(stem, blobs):
        ((name, x),) = blobs.items()
        seen.append((stem, name, x.shape))
        np.negative(x, out=memory)
        x.fill(math.nan)
        return {name: memory}

    return forward


@pytest.mark.parametrize("language", LANGUAGES)
def test_names_stay_text_and_values_pass_between_steps(chain, language):
    x, seen = np.arange(6).reshape(2, 3), []
    outputs = chain.run(language, x, forward=negate_in_one_buffer(seen))
    np.testing.assert_array_equal(outputs, [x, x, -x - 1, -x - 1])
    assert seen == [(f"n{n}", t.replace("\0", ""), (1, 6, 1, 1)) for n, t in enumerate(TEXTS)]
    for name in "host.py", "host.c":
        assert "卷积.é \\u202e" in (chain.folder / name).read_text("utf-8")


def test_a_board_leaves_out_the_step_that_its_chip_does(chain):
    x, forward = np.arange(6).reshape(2, 3), negate_in_one_buffer([])
    in_python = runpy.run_path(str(chain.folder / "host.py"))["run"](
        forward, x, chip_normalizes=True
    )
    flags = [*WARNINGS, "-O2", "-DHOST_CHIP_NORMALIZES=1", "-DHOST_PREFIX=face_"]
    for outputs in in_python, CompiledHost(chain.folder, flags).run(forward, x):
        np.testing.assert_array_equal(outputs[2], -x)


def test_wrong_arrays_are_named(chain):
    x = np.zeros((2, 3))
    for inputs, blobs, cause in [
        ([x.T], {}, r"must have the shapes \[\(2, 3\)\], not \[\(3, 2\)\]"),
        ([x, x], {}, "must have the shapes"),
        ([x], {}, "gave no blob .* for the net n0"),
        ([x], {TEXTS[0]: x}, r"the shape \(2, 3\), but in n0 it is \(1, 6, 1, 1\)"),
    ]:
        with pytest.raises(p2c.VerificationError, match=cause):
            chain.run("python", *inputs, forward=lambda *_, blobs=blobs: blobs)


def test_a_net_that_fails_ends_the_run_and_the_c_calls_only_libm_and_memcpy(chain, tmp_path):
    compile_c([chain.folder / "host.c"], library := tmp_path / "host.so", ["-shared", "-fPIC"])
    calls, array = [], (ctypes.c_float * 100)()
    forward = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: calls.append(1) or -7)
    pointers = (ctypes.c_void_p * 4)(*(ctypes.addressof(array) + 40 * n for n in range(4)))
    arena = (ctypes.c_float * 100)()
    assert ctypes.CDLL(library).host_run(forward, None, None, arena, pointers, pointers) == 1
    assert calls == [1]
    assert set(re.findall(r" U (\w+)", subprocess.check_output(["nm", library], text=True))) <= {
        "memcpy",
        "__stack_chk_fail",
    }


@pytest.fixture(scope="module")
def embedding(tmp_path_factory):
    model = nn.Embedding(500, 64)
    plan = plan_of([graph_of(model, [torch.tensor([0, 1])])])
    return model, Host(plan, tmp_path_factory.mktemp("embedding"))


@pytest.mark.parametrize("bad", [500, -1, 1e30, math.nan])
def test_an_index_outside_its_table_is_an_error(embedding, bad):
    model, host = embedding
    for language in LANGUAGES:
        assert_close(*host.run(language, [499, 0]), model.weight[[499, 0]])
    with pytest.raises(p2c.VerificationError, match="outside a table of 500 rows"):
        host.run("python", [0, bad])
    with pytest.raises(HostError, match="returned 2"):
        host.run("c", [0, bad])


def test_large_constants_lie_in_one_file_once(tmp_path):
    layer = nn.Linear(300, 300, bias=False)
    files = host_files(
        plan_of([graph_of(Net(lambda m, x: m.a(m.a(x)), a=layer), [torch.ones(1, 300)])])
    )
    assert len(files["host.bin"]) == 4 * 300 * 300
    assert max(len(files["host.py"]), len(files["host.c"])) < 5000
    for name, content in files.items():
        (tmp_path / name).write_bytes(content[:-4] if name == "host.bin" else content)
    with pytest.raises(ValueError, match=r"host\.bin is damaged"):
        runpy.run_path(str(tmp_path / "host.py"))


def test_the_arena_is_used_again_as_blobs_die():
    graph = Graph([x := Blob((1000,))])
    for _ in range(50):
        x = graph.add(ops.Softmax(0), x)
    graph.outputs = [x]
    assert b"#define HOST_ARENA_FLOATS 2000\n" in host_files(plan_of([graph]))["host.h"]


def test_a_long_step_is_cut_into_functions(tmp_path):
    graph = Graph([Blob((3,)), Blob((3, 1))])
    ids, table = graph.inputs
    early = x = graph.add(ops.Affine(2.0, 0.0), table)
    for _ in range(210):
        x = graph.add(ops.Reduce(1, 1, "MAX"), graph.add(ops.Affine(1.0, 1.0), x))
    graph.outputs = [graph.add(ops.Lookup(), graph.add(ops.Add(), x, early), ids), early]
    host, column = Host(plan_of([graph]), tmp_path), [[1], [2], [3]]
    assert "part_3_of_step" in (tmp_path / "host.c").read_text()
    expected = [[[222], [214], [218]], [[2], [4], [6]]]
    np.testing.assert_array_equal(host.run("c", [2, 0, 1], column), expected)
    with pytest.raises(HostError, match="returned 2"):
        host.run("c", [2, 0, 3], column)


def test_every_unknown_kind_is_listed():
    class Halved(ops.ReLU):
        layer = None

        def run(self, x):
            return x.relu() / 2

    graph = Graph([x := Blob((2,))])
    for op in Halved(), ops.Custom(((2,),), "Mine", "mine_param", {}):
        x = graph.add(op, x, origin=Origin("f", "f", op.type))
    graph.outputs = [x]
    with pytest.raises(p2c.ExportError) as caught:
        host_files(plan_of([graph]))
    reasons = [str(blocker.reason) for blocker in caught.value.blockers]
    assert reasons == ["the host has no code for Halved", "the host has no code for Mine"]


VALUES = [0.125, -0.125, 0.3, 31.8, 300, -1e30, math.inf, math.nan, 1, 2, 3, -4]
BUFFERS = {
    # By hand, for VALUES in the shape (1, 2, 2, 3): the settings, and then the chip's numbers.
    "dpu": ("int8", {"position": 2}, [1, 127, 0, 0, 1, 4, 127, 8, 127, 12, -128, -16]),
    "nnie": (
        "int32",
        {"width": 3, "stride": 16},
        [512, -512, 1229, 0, 130253, 1228800, -(2**31), 0,
         2**31 - 1, 0, 4096, 0, 8192, 12288, -16384, 0],
    ),
    "nnie_u8": (
        "uint8", {"width": 6, "stride": 8}, [0, 0, 0, 32, 255, 0, 0, 0, 255, 0, 1, 2, 3, 0, 0, 0]
    ),
    "rknn_input": ("float32", {}, [VALUES[n // 2 + n % 2 * 6] for n in range(12)]),
    "rknn_u8": ("uint8", {}, [0, 255, 0, 0, 0, 1, 32, 2, 255, 3, 0, 0]),
    "rknn_native": (
        "int8",
        {"stride": 4, "scale": 0.5, "zero_point": -3},
        [-3, 127, -3, 0, -2, -1, 0, 0, 61, 1, 127, 3, -128, -11, 0, 0],
    ),
    "rknn_native_u8": ("uint8", {"stride": 0}, [0, 255, 0, 0, 0, 1, 32, 2, 255, 3, 0, 0]),
}  # fmt: skip
READ_BACK = {
    "rknn_input": VALUES,
    "rknn_u8": [0, 0, 0, 32, 255, 0, 255, 0, 1, 2, 3, 0],
    "rknn_native": [0, 0, 0.5, 32, 65, -62.5, 65, 1.5, 1, 2, 3, -4],
    "rknn_native_u8": [0, 0, 0, 32, 255, 0, 255, 0, 1, 2, 3, 0],
    "dpu": [0.25, 0, 0.25, 31.75, 31.75, -32, 31.75, 0, 1, 2, 3, -4],
    "nnie": [0.125, -0.125, 1229 / 4096, 130253 / 4096, 300, -(2**19), 2**19, 0, 1, 2, 3, -4],
    "nnie_u8": [0, 0, 0, 32, 255, 0, 255, 0, 1, 2, 3, 0],
}
ROUND_TRIP = """{{
    {c_type} buffer[{count}] = {{0}};
    host_write_{name}(buffer, values, host_inputs{settings});
    host_read_{name}(back, buffer, host_inputs{settings});
    fwrite(buffer, sizeof buffer, 1, stdout);
    fwrite(back, sizeof back, 1, stdout);
}}"""
MAIN = """#include <stdint.h>
#include <stdio.h>
#include "host.h"
int main(void) {{
    float values[12], back[12];
    if (!fread(values, sizeof values, 1, stdin)) return 1;
    {}
}}
"""


def test_the_buffers_of_the_chips(tmp_path):
    values = np.float32(VALUES).reshape(1, 2, 2, 3)
    plan = Plan(["x"], [], ["x"], {"x": values.shape})
    for name, content in host_files(plan, FORMATS).items():
        (tmp_path / name).write_bytes(content)
    host, blocks, expected = runpy.run_path(str(tmp_path / "host.py")), [], b""
    for name, (dtype, settings, numbers) in BUFFERS.items():
        buffer, back = np.array(numbers, dtype).tobytes(), np.float32(READ_BACK[name]).tobytes()
        assert host[f"write_{name}"](values, **settings).tobytes() == buffer
        read = host[f"read_{name}"](buffer, values.shape, **settings)
        assert (read.shape, read.tobytes()) == (values.shape, back)
        listed = "".join(f", {value}" for value in settings.values())
        c_type = "float" if dtype == "float32" else f"{dtype}_t"
        blocks.append(
            ROUND_TRIP.format(c_type=c_type, count=len(numbers), name=name, settings=listed)
        )
        expected += buffer + back
    (tmp_path / "main.c").write_text(MAIN.format("".join(blocks)))
    compile_c([tmp_path / "main.c", tmp_path / "host.c"], tmp_path / "main", STRICT)
    run = subprocess.run(
        tmp_path / "main", input=values.tobytes(), capture_output=True, env=NO_LEAK_CHECK
    )
    assert (run.stderr, run.stdout) == (b"", expected)
