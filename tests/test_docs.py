"""The manual's examples run, its links lead somewhere, and the source files that it names exist.

manual_reader.py says what an example may assume, and how each language is run.
"""

import re
import shutil
import sys
from pathlib import Path
from unittest import mock

import pytest
import torchvision

from pytorch_to_caffe.backend.host.ops.table import WRITERS
from pytorch_to_caffe.frontend.convert import extend, registry
from tests.manual import PAGES, ROOT, Example, Page
from tests.manual_reader import Reader, TinyResNet, prepare

every_page = pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("prepared"))
        prepare()
        return Path.cwd()


@pytest.fixture
def reader(prepared, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(prepared, tmp_path / "work"))
    monkeypatch.syspath_prepend("")
    monkeypatch.setattr(torchvision.models, "resnet18", TinyResNet)
    with (
        mock.patch.dict(extend._registered),
        mock.patch.dict(registry.BUILT_IN),
        mock.patch.dict(WRITERS),
    ):
        yield Reader()
    for name in ("host", "model"):  # the next page has its own
        sys.modules.pop(name, None)


@every_page
def test_the_examples_run(path, reader):
    for example in Page(path).examples:
        print(f"The example at {path}:{example.line}")
        reader.follow(example)


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("", "anything"),
        ("python", "p2c.export(model, x, absent=1)"),
        ("python", "p2c.export(model, x).verify('absent')"),
        ("python", "import caffe\ncaffe.absent"),
        ("sh", "pytorch-to-caffe convert model.py:build -i 1x3x32x32 -o net --absent"),
        ("sh", "pytorch-to-caffe install absent"),
        ("sh", "pip install '.[absent]'"),
        ("sh", "./run absent"),
        ("sh", "./run sweep absent"),
        ("sh", "python -m sweeps.vitis 5 --absent"),
        ("sh", "tool/bin/python absent.py"),
        ("sh", "vai_q_caffe quantize -model absent.prototxt"),
        ("console", "$ absent"),
        ("toml", "absent = 1"),
        ("c", "int f(void) { return absent(); }"),
        ("csv", "layer,colour\nconv1,red"),
    ],
)
def test_a_broken_example_would_be_noticed(language, text, reader):
    with pytest.raises((Exception, SystemExit), match=r"absent|language|time|^2$"):
        reader.follow(Example(Path("page.md"), 1, language, text))


def leads_somewhere(link, path):
    file, _, anchor = link.partition("#")
    target = path.parent / file if file else path
    return target.exists() and (not anchor or anchor in Page(target).anchors)


@every_page
def test_the_links_lead_somewhere(path):
    links = (link for link in Page(path).links if "://" not in link)
    assert [link for link in links if not leads_somewhere(link, path)] == []


def test_a_broken_link_would_be_noticed():
    readme = ROOT / "README.md"
    assert leads_somewhere("docs/api.md#export", readme)
    assert not leads_somewhere("docs/api.md#absent", readme)
    assert not leads_somewhere("docs/absent.md", readme)


def test_the_readme_links_every_page():
    linked = {ROOT / link.partition("#")[0] for link in Page(ROOT / "README.md").links}
    assert set(PAGES) - linked == {ROOT / "README.md"}


SOURCES = [
    path
    for top in ("pytorch_to_caffe", "caffe_proto", "tests", "sweeps", "benchmarks", "examples")
    for path in (ROOT / top, *(ROOT / top).rglob("*"))
]
FOLDERS = {path.name for path in SOURCES if path.is_dir()}


def is_missing_source(code):
    """Whether this is the path of a script or starts at a folder of ours, and is not there."""
    if not re.fullmatch(r"\w+/[\w./]*", code):
        return False
    if not code.endswith(".py") and code.partition("/")[0] not in FOLDERS:
        return False
    return not any(path.match(code) for path in SOURCES)


@every_page
def test_the_source_files_exist(path):
    assert list(filter(is_missing_source, Page(path).inline_code)) == []


def test_a_moved_source_file_would_be_noticed():
    assert not is_missing_source("pytorch_to_caffe/frontend/convert/")
    assert is_missing_source("pytorch_to_caffe/convert/")
