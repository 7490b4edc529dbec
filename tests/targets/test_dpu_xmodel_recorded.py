"""The tests' reader gives what AMD's cpu-runner gave, on our files and on those that xnnc made."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.xmodel_reader import Xmodel, run_net

RECORDS = sorted((Path(__file__).parents[1] / "fixtures" / "xmodel").glob("*.npz"))


def xmodel_in(record, key, folder):
    record[key].tofile(folder / key)
    return Xmodel(folder / key)


@pytest.mark.parametrize("path", RECORDS, ids=lambda path: path.stem)
def test_the_recorded_answers(path, tmp_path):
    record = dict(np.load(path))
    fed, wanted = (
        {key.removeprefix(side): x for key, x in record.items() if key.startswith(side)}
        for side in ("in ", "out ")
    )
    for key in record.keys() & {"ours", "xnnc"}:
        run, ending = xmodel_in(record, key, tmp_path).run, "_fixed" * (key == "xnnc")
        np.testing.assert_equal(run_net(run, json.loads(str(record["step"])), fed, ending), wanted)


def test_the_records_hold_the_ops_that_compute(tmp_path):
    files = (xmodel_in(np.load(path), "ours", tmp_path) for path in RECORDS)
    types = {op.type for xmodel in files for op in xmodel.ops.values()}
    assert types >= {"conv2d", "depthwise-conv2d", "transposed-conv2d", "add", "mul", "relu6"}
    assert types >= {"avgpool2d", "maxpool2d", "resize", "leaky-relu", "hard-sigmoid", "concat"}
