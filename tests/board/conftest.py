import pytest
import torch

from .support import deployed, gated, make, photographs


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    return photographs(tmp_path_factory.mktemp("images"))


@pytest.fixture(scope="session")
def classifier(images, tmp_path_factory):
    """The folder of a classifier of two nets, with ``app`` built for the PC."""
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("classifier")
    assert len(deployed(gated(), images, folder, task="classify").nets) == 2
    make(folder, "pc")
    return folder
