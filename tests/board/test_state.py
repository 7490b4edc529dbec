"""``app`` feeds a state back, as ``host.py`` does."""

import pytest

from tests.api.test_state import Background, Recurrent, deployed, video
from tests.xmodel_reader import forward_of

from .support import assert_same, host_of, make, results, run


@pytest.mark.parametrize("kind", [Background, Recurrent])
def test_the_state_lasts_from_frame_to_frame(kind, tmp_path):
    deployed(kind()).save(tmp_path)
    frames, stream = video(1).repeat(4, 1, 1, 1), host_of(tmp_path)["Stream"](forward_of(tmp_path))
    lines = results(app := make(tmp_path, "pc"), given=frames.numpy().tobytes())
    assert lines[0] != lines[3]
    for line, x in zip(lines, frames, strict=True):
        assert_same(line["outputs"]["y"], stream.run(x[None].numpy())[0].ravel())
    assert run(app, "--self-test")[0] == 0
