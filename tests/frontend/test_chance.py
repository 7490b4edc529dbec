"""A draw outside PyTorch, or a look at a clock, is refused however rarely it matters."""

import cProfile
import datetime
import logging
import os
import random
import secrets
import sys
import time
from random import random as draw
from time import monotonic as clock

import numpy as np
import pytest
import torch

import pytorch_to_caffe as p2c
from pytorch_to_caffe.diagnostics import Code
from tests.support import Net, as_module, assert_right, refusal

X = torch.randn(1, 6, generator=torch.Generator().manual_seed(0))
OWN, GENERATOR, LEGACY = random.Random(0), np.random.default_rng(0), np.random.RandomState(0)
SYSTEM = random.SystemRandom()

BY_CALL = {
    "random": lambda x: -x if random.random() < 1e-9 else x,
    "randint": lambda x: -x if random.randint(0, 10**9) == 7 else x,
    "an unseeded generator": lambda x: -x if random.Random().random() < 1e-9 else x,
    "NumPy, unseeded": lambda x: -x if np.random.default_rng().random() < 1e-9 else x,
    "secrets": lambda x: -x if secrets.randbelow(10**9) == 7 else x,
    "the system's": lambda x: -x if SYSTEM.random() < 1e-9 else x,
    "urandom": lambda x: -x if os.urandom(8) == bytes(8) else x,
    "time": lambda x: -x if time.time() < 0 else x,
    "an imported clock": lambda x: -x if clock() < 0 else x,
    "the date": lambda x: -x if datetime.datetime.now().year < 2000 else x,
}
BY_STATE = {
    "an imported name": lambda x: -x if draw() < 1e-9 else x,
    "its own generator": lambda x: -x if OWN.gauss(0, 1) > 9 else x,
    "global": lambda x: -x if np.random.rand() < 1e-9 else x,
    "generator": lambda x: -x if GENERATOR.random() < 1e-9 else x,
    "legacy": lambda x: -x if LEGACY.rand() < 1e-9 else x,
}


@pytest.mark.parametrize("name", BY_CALL | BY_STATE)
def test_is_refused(name):
    (blocker,) = refusal((BY_CALL | BY_STATE)[name], X).blockers
    assert blocker.code is Code.RANDOM
    assert name in BY_STATE or f'"{name}"' in blocker.origin.source


def logging_a_line(x):
    logging.getLogger(__name__).warning("The record holds the %s.", time.__name__)
    return x * 2


@pytest.mark.parametrize(
    "function",
    [
        lambda m, x: x * random.Random(3).random(),
        lambda m, x: x * np.random.default_rng(3).random(),
        lambda m, x: -x if m.training and random.random() < 0.5 else x * 2,
        lambda m, x: logging_a_line(x),
    ],
)
def test_what_gives_the_same_each_time_is_exported(function):
    assert_right(Net(function), X)


def timed(m, x):
    m.started = time.perf_counter()
    return x * 2


def test_a_number_that_does_not_matter_can_be_allowed():
    assert "keep_branches=True" in str(refusal(Net(timed), X))
    assert_right(Net(timed), X, keep_branches=True)
    assert refusal(lambda x: x * random.random(), X, keep_branches=True).blockers


def test_a_profiler_goes_on_afterwards():
    with cProfile.Profile():
        before = sys.getprofile()
        p2c.export(as_module(lambda x: x * random.Random(3).random()), X)
        assert sys.getprofile() is before
