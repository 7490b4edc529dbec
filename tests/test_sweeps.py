"""A slice of each long sweep."""

import pytest
import torch

import pytorch_to_caffe as p2c
from sweeps import fuzz, models, opinfo, zoo

pytestmark = pytest.mark.filterwarnings("ignore")

CASES = {str(case): case for case in models.cases()}
IN_CI = [
    *(f"caffe/torchvision/{name}" for name in (*zoo.CLASSIC, "vit_b_32", "swin_t")),
    *(f"caffe/timm/{name}" for name in ("mobilevit_xxs", "xcit_nano_12_p8_224")),
    *(f"caffe/crnn/{name}" for name in ("LSTM", "GRU")),
    *(f"opencv/torchvision/{name}" for name in ("resnet18", "mobilenet_v3_small", "swin_t")),
    *(
        f"{chip}/torchvision/{name}"
        for chip in ("dpu", "nnie")
        for name in ("resnet18", "squeezenet1_1", "mobilenet_v2")
    ),
]


@pytest.mark.parametrize("name", IN_CI)
def test_model(name):
    outcome, detail = models.judge(CASES[name])
    assert outcome == "right", detail
    assert "barely responds" not in detail
    if CASES[name].name in zoo.CLASSIC:
        assert "| any |" in detail  # and so it ran at batch 3 as well


def test_resnet50_is_lean():
    model, draw = zoo.torchvision_model("resnet50")
    assert len(p2c.export(model, draw(1)).net.layer) <= 125


def test_a_text_encoder_keeps_its_padding_mask():
    from transformers import BertConfig, BertModel

    sizes = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 32}
    model = BertModel(
        BertConfig(vocab_size=50, num_hidden_layers=2, initializer_range=0.5, **sizes)
    )
    ids = torch.randint(50, (2, 7))
    result = p2c.export(model, (ids, torch.ones_like(ids)))
    result.verify("caffe", samples=[(ids.flip(1), torch.arange(7) < torch.tensor([[3], [5]]))])


def right_in_caffe(first, harsh):
    """How many of 50 exports are right in Caffe. None may be wrong on any target."""
    trials = [trial for seed in range(first, first + 25) for trial in fuzz.trials(seed, harsh)]
    assert [details for _, outcome, details in trials if outcome == "WRONG"] == []
    return sum(trial[:2] == ("caffe", "right") for trial in trials)


@pytest.mark.parametrize("first", range(0, 150, 25))
def test_random_programs(first):
    assert right_in_caffe(first, harsh=False) >= 40


@pytest.mark.parametrize("first", range(0, 75, 25))
def test_harsh_random_programs(first):
    assert right_in_caffe(first, harsh=True) >= 25  # some keep state, and must be refused


@pytest.mark.parametrize("seed", [21_471, 21_874])
def test_a_random_program_that_once_failed(seed):
    assert [
        details for _, outcome, details in fuzz.trials(seed, harsh=False) if outcome == "WRONG"
    ] == []


@pytest.mark.parametrize("seed", [300_143, 300_855, 301_269, 303_089, 303_158, 303_402, 304_721])
def test_a_harsh_program_that_once_failed(seed):
    trials = fuzz.trials(seed, optimizing=[seed % 3 > 0])
    assert [details for _, outcome, details in trials if outcome == "WRONG"] == []


@pytest.mark.parametrize("part", range(8))
def test_opinfo_samples(part):
    trials = [
        trial for name in list(opinfo.OPERATORS)[part::8] for trial in opinfo.trials(name, limit=4)
    ]
    assert [details for outcome, details in trials if outcome == "WRONG"] == []
    assert sum(outcome == "right" for outcome, _ in trials) > len(trials) / 2
