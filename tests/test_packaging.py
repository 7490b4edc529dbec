"""The package installs outside the checkout, and exports there."""

import os
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
OLDEST_PROTOBUF = "4.25.0"
EXPORT = """
import sys, google.protobuf, torch, caffe_proto, pytorch_to_caffe as p2c
result = p2c.export(torch.nn.Conv2d(3, 2, 3), torch.randn(1, 3, 5, 5), target="dpu")
assert result.verify() and "<script" in result.report().render("html")
print(p2c.__file__, caffe_proto.__file__, google.protobuf.__version__)
"""


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The sources alone, without anything that was built."""
    folder = tmp_path_factory.mktemp("source")
    for name in ("pytorch_to_caffe", "caffe_proto"):
        shutil.copytree(
            ROOT / name, folder / name, ignore=shutil.ignore_patterns("*.binpb", "__pycache__")
        )
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Sources"]):
        run("git", *command, "--quiet" if command[0] != "add" else "--", cwd=folder)
    return folder


def install_and_export(folder, *requirements):
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder, *requirements)
    environment = {**os.environ, "PYTHONPATH": str(folder)}
    *files, protobuf = run(sys.executable, "-c", EXPORT, cwd=folder.parent, env=environment).split()
    assert all(Path(file).is_relative_to(folder) for file in files)
    return protobuf


def test_a_wheel_with_the_oldest_protobuf(repository, tmp_path):
    assert (
        f'"protobuf>={OLDEST_PROTOBUF.removesuffix(".0")}"' in (ROOT / "pyproject.toml").read_text()
    )
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, repository)
    (wheel,) = tmp_path.glob("*.whl")
    assert (
        install_and_export(tmp_path / "site", wheel, f"protobuf=={OLDEST_PROTOBUF}")
        == OLDEST_PROTOBUF
    )


def test_a_git_url(repository, tmp_path):
    used = install_and_export(tmp_path / "site", f"git+{repository.as_uri()}")
    assert used == metadata.version("protobuf")
