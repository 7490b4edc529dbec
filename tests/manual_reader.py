"""Follows a page as its reader would: each example in turn, in one folder and one namespace.

| Language | What happens |
|---|---|
| ``python`` | It runs. One that imports pycaffe or MNN runs in that tool's Python. |
| ``sh``, ``console`` | Each command runs, ours in this process, but for ``CHECKED_ONLY``. |
| ``toml`` | It is loaded as a target. |
| ``c`` | It is compiled, with warnings as errors. |
| ``csv`` | It is read as timings. |
| ``json`` | It is parsed. |
| ``text`` | Nothing: it shows output. |

Any other language fails. An example whose first line is a comment with a file's name is also saved
under that name. ``prepare`` makes the files that a page may assume, and ``Reader`` the variables.
"""

import argparse
import ast
import importlib
import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torchvision.models.resnet import BasicBlock

import pytorch_to_caffe as p2c
from pytorch_to_caffe import cli, runtimes
from pytorch_to_caffe.report import read_timings
from tests.manual import ROOT

FILE_NAME = re.compile(r"(?:#|/\*) ([\w.]+\.\w+)(?: \*/)?\n")
TOOL_OF_IMPORT = {"caffe": "caffe", "_tools": "mnn"}
ABSENT_TOOL = re.compile(r"Run `pytorch-to-caffe install (rknn|sophgo)`|vai_q_caffe is not on PATH")
"""CI lacks these tools. A statement that needs one must get as far as asking for it."""


class TinyResNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(3, 4, 8, stride=8)
        self.layer1 = nn.Sequential(BasicBlock(4, 4))
        self.fc = nn.Linear(4, 10)

    def forward(self, x):
        return self.fc(self.layer1(self.conv1(x).relu()).mean((2, 3)))


def model_and_input():
    torch.manual_seed(0)
    return TinyResNet().eval(), torch.randn(1, 3, 224, 224)


def prepare():
    """Write the reader's own files into the working folder."""
    model, x = model_and_input()
    Path("model.py").write_text(f"from {__name__} import TinyResNet as build\n")
    for name in ("model.pth", "resnet18.pth"):
        torch.save(model.state_dict(), name)
    p2c.export(model, x).save("net.prototxt", "net.caffemodel")
    Path("arch.json").write_text('{"target": "DPUCZDX8G_ISA0_B4096_MAX_BG2"}')

    Path("images").mkdir()
    names = ["cat.jpg", *(f"{number}.jpg" for number in range(11))]
    for name in names:
        patches = torch.randint(256, (3, 4, 3), dtype=torch.uint8).numpy()
        Image.fromarray(patches).resize((320, 240)).save(Path("images", name))
    Image.open("images/cat.jpg").save("cat.ppm")
    Path("classes.txt").write_text("\n".join("abcdefghij"))
    Path("images.txt").write_text("".join(f"{name} 0\n" for name in names))

    # What a device and a vendor's tool would leave, if they were right.
    Path("dumps").mkdir()
    np.save("dumps/fc.npy", model(x).detach().numpy())
    assert cli.main(["probe", "probes"]) == 0
    shutil.copytree("probes/answers", "probes/results", dirs_exist_ok=True)


class Reader:
    def __init__(self):
        model, x = model_and_input()
        self.variables = {"__name__": __name__, "torch": torch, "p2c": p2c, "model": model, "x": x}

    def follow(self, example):
        if named := FILE_NAME.match(example.text):
            Path(named[1]).write_text(example.text, encoding="utf-8")
        assert example.language in LANGUAGES, f"Give it a language: {', '.join(LANGUAGES)}."
        LANGUAGES[example.language](self, example)

    def python(self, example):
        for module, tool in TOOL_OF_IMPORT.items():
            if re.search(rf"^import {module}\b", example.text, re.MULTILINE):
                run([runtimes.environments()[tool].python, "-c", example.text])
                return
        tree = ast.increment_lineno(ast.parse(example.text), example.line)
        for statement in tree.body:
            code = compile(ast.Module([statement], []), example.page, "exec")
            try:
                exec(code, self.variables)
            except p2c.VerificationError as error:
                if not ABSENT_TOOL.search(str(error)):
                    raise

    def sh(self, example):
        run(["bash", "-n", "-c", example.text])
        for line in lines_of(example):
            run_command(line)

    def console(self, example):
        commands = [line[2:] for line in lines_of(example) if line.startswith("$ ")]
        assert commands
        for line in commands:
            run_command(line)

    def toml(self, example):
        p2c.targets.find_target(saved(example))

    def c(self, example):
        run(["cc", "-std=c99", "-Wall", "-Werror", "-c", saved(example)])

    def csv(self, example):
        assert read_timings(saved(example))

    def json(self, example):
        json.loads(example.text)

    def text(self, example):
        pass


LANGUAGES = {
    name: getattr(Reader, name)
    for name in ("python", "sh", "console", "toml", "c", "csv", "json", "text")
}


def saved(example):
    path = Path(f"example.{example.language}")
    path.write_text(example.text, encoding="utf-8")
    return path


def lines_of(example):
    return example.text.replace("\\\n", " ").splitlines()


def run(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def run_command(line):
    words = shlex.split(line, comments=True)
    for pattern, check in CHECKED_ONLY.items():
        if found := re.match(pattern, " ".join(words)):
            return check(found)
    match words:
        case []:
            pass
        case ["cd", folder]:
            os.chdir(folder)
        case ["pytorch-to-caffe", *arguments]:
            assert cli.main(arguments) == 0, line
        case _:
            caffe = runtimes.environments()["caffe"].python.parent
            path = os.pathsep.join([os.environ["PATH"], str(caffe)])
            run(["bash", "-c", line], env=os.environ | {"PATH": path})


def has_extras(found):
    extras = re.findall(r"(?:\.|pytorch_to_caffe)\[(.*?)\]", found.string)
    project = (ROOT / "pyproject.toml").read_text()
    for extra in re.findall(r"\w+", " ".join(extras)):
        assert f"\n{extra} = [" in project, extra


def can_be_installed(found):
    tool = runtimes.environments()[found["tool"]]
    with mock.patch.object(type(tool), "install", return_value=tool.home):
        assert cli.main(found.string.split()[1:]) == 0


def is_job(found):
    assert f"\n    {found['job']})" in (ROOT / "run").read_text(), found.string


class Parsed(Exception):
    """Stops a script once its arguments are accepted."""


def takes_arguments(found):
    module = f"{found['package'].removesuffix('s')}s.{found['module']}"
    source = (ROOT / module.replace(".", "/")).with_suffix(".py").read_text()
    if "parse_args(" not in source:
        return  # it takes no flags, and would start its work
    parse = argparse.ArgumentParser.parse_args

    def parse_and_stop(parser):
        parse(parser, found["arguments"].split())
        raise Parsed

    with (
        mock.patch.object(argparse.ArgumentParser, "parse_args", parse_and_stop),
        mock.patch.dict(os.environ),
        pytest.raises(Parsed),
    ):
        importlib.import_module(module).main()


def has_script(found):
    if cached := re.search(r"\.cache/pytorch_to_caffe/(.*?)/", found.string):
        assert cached[1] in [tool.folder for tool in runtimes.environments().values()]
    script = found["script"]
    assert Path(script).is_file() or (ROOT / script).is_file(), script


def has_files(found):
    """The files in the working folder are ours. The tool writes its own into other folders."""
    for name in re.findall(r" (\w+\.\w+)\b", found.string):
        assert Path(name).is_file(), name


CHECKED_ONLY = {
    # They download.
    r"(\S+/)?pip install |python\S* -m venv ": has_extras,
    r"pytorch-to-caffe install (?P<tool>\w+)": can_be_installed,
    # They take minutes, or are this very test.
    r"(\./run |python -m )(?P<package>sweeps?|benchmarks)[ .](?P<module>\w+)(?P<arguments>.*)": (
        takes_arguments
    ),
    r"\./run (?P<job>\w+)": is_job,
    # They need a vendor's tool that CI lacks.
    r"\S+/bin/python (?P<script>\S+)": has_script,
    r"vai_[qc]_caffe ": has_files,
}
"""The commands that cannot run in a test, and what is checked instead."""
