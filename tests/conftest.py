import os

import hypothesis
import pytest
import torch

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the tests already run side by side
os.environ["PYTORCH_TO_CAFFE_CHECK"] = "1"  # check every graph after every pass
torch.set_num_threads(1)
hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
