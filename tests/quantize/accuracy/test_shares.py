"""A share's interval must hold the true share about 95 times in 100."""

import numpy as np
import pytest
from scipy.stats import binomtest

from pytorch_to_caffe.quantize.accuracy.shares import share_of
from pytorch_to_caffe.tasks import Count


@pytest.mark.parametrize(("hits", "samples"), [(0, 10), (7, 10), (10, 10), (1, 3), (216, 250)])
def test_of_yes_or_no_it_is_wilson_s_interval(hits, samples):
    share = share_of("", [Count(number < hits) for number in range(samples)])
    interval = binomtest(hits, samples).proportion_ci(method="wilson")
    assert (share.value, share.samples) == (hits / samples, samples)
    assert (share.low, share.high) == pytest.approx(interval, abs=1e-6)


@pytest.mark.parametrize("samples", [1, 2])
def test_two_samples_settle_nothing(samples):
    assert share_of("", [Count(0, 9999)] * samples).high > 0.8
    assert share_of("", [Count(9999, 9999)] * samples).low < 0.8


@pytest.mark.parametrize("samples", [5, 40])
def test_pixels_that_fail_together_count_as_one_sample(samples):
    draw = np.random.default_rng(0)
    shares = [
        share_of("", [Count(round(1000 * x), 1000) for x in draw.beta(4, 1, samples)])
        for _ in range(200)
    ]
    assert np.mean([x.low < 0.8 < x.high for x in shares]) > 0.9
    assert np.mean([x.high - x.low for x in shares]) < 1.2 / samples**0.5


def test_each_class_counts_alike_and_nothing_gives_no_share():
    counts = [Count(np.array([99, 0]), np.array([100, 1])), Count(np.array([99]), np.array([100]))]
    assert share_of("", counts).value == pytest.approx(0.99 / 2)
    assert share_of("", [Count(0, 0)] * 5) is None
