"""What the page says about a verification, a deployment and INT8."""

import math
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from caffe_proto import read_net, write_net
from tests.browser.support import button, exported, fact, module, names, node, row
from tests.report.handmade_reports import deployment, layer, report_of

MARKUP = "</script><img src=x onerror=alert(1)><b>$data"


@pytest.fixture(scope="module")
def result():
    return exported()


def test_words_say_whether_it_was_verified(show, result):
    expect(show(result.report()).locator("#verdict")).to_contain_text("Not verified")
    page = show(result.report(verification=result.verify()))
    expect(page.locator("#verdict")).to_contain_text("Verification passed")
    expect(page.locator(".culprit, td.past")).to_have_count(0)


def test_a_pass_explains_an_inner_error_past_the_tolerance(show, result):
    verification = result.verify()
    first, *others = verification.layers
    verification = replace(verification, layers=[replace(first, error=2e-3), *others])
    page = show(result.report(verification=verification))
    expect(page.locator("#verdict.passed")).to_contain_text("1 inner layer past the tolerance")
    expect(page.locator(".culprit, td.past")).to_have_count(0)


@pytest.mark.parametrize("damage", [1, math.nan])
def test_every_view_names_the_damaged_layer(show, result, tmp_path, damage):
    name = "body.4.conv"  # a ReLU overwrites its blob, so it has no error of its own
    paths = tmp_path / "net.prototxt", tmp_path / "net.caffemodel"
    result.save(*paths)
    net = read_net(*paths)
    net.weights[name][0][...] += damage
    write_net(net, *paths)
    page = show(result.report(verification=result.verify(files=paths, check=False)))
    expect(page.locator("#verdict")).to_contain_text(
        f"Verification failed. The first layer that diverges is {name}:"
    )
    for view in ("#tree", "#graph", "#plot", "#layers"):
        marked = page.locator(f"{view} .culprit[data-layer]")
        expect(marked).to_contain_text(name)
        expect(marked).to_be_in_viewport()
    expect(fact(page, "Error")).to_contain_text("measured later")


def test_steps_on_the_chip_and_on_the_host(show):
    page = show(deployment())
    expect(page.locator(".step.host")).to_have_text(["gate", "tail"])
    expect(page.locator("#remarks")).to_contain_text("would save two transfers")
    assert names(page, ".node.host") == ["se.sigmoid", "se.mul", "head.softmax"]
    band, inside = page.locator(".band").nth(1).bounding_box(), node(page, "se.mul").bounding_box()
    assert band["y"] < inside["y"] < band["y"] + band["height"] - inside["height"]
    gate = page.locator(".step").nth(1)
    gate.click()
    for words in ("no product of activations", "64 B in, 2.0 KiB out", "0 MACs"):
        expect(page.locator("#steps .why")).to_contain_text(words)
    assert names(page, "#layers [data-layer]") == ["se.sigmoid", "se.mul"]
    assert names(page, ".stub") == ["body.wide", "head.conv"]
    page.locator(".stub.readers").click()
    expect(page.locator(".step[aria-pressed=true]")).to_contain_text("net2")


def test_int8_by_layer_and_by_module(show):
    page = show(deployment())
    expect(page.locator("#figures")).to_contain_text("Top-1 agreement96.4%")
    expect(page.locator("#figures")).to_contain_text("Signal to noise (estimate)21.3 dB")
    row(page, "body.stem").click()
    expect(fact(page, "Grid")).to_have_text("8 bits, position 5")
    expect(fact(page, "Learnt")).to_have_text("-4 to 3.97")
    button(page, "#layers", "SNR").click()
    assert names(page, "#layers [data-layer]")[:4] == [
        "body.wide",
        "head.conv",
        "body.stem",
        "data",
    ]
    for measure, by, caption in [
        ("Blame", "by layer", "body.wide: 70.0%"),
        ("Range", "by layer", "body.wide: 120"),
        ("Blame", "by module", "body: 80.0%"),
        ("SNR", "by module", "body: 11.5 dB"),
    ]:
        button(page, "#measures", measure).click()
        button(page, "#grouping", by).click()
        page.locator("#plot svg").hover(position={"x": 205, "y": 60})
        expect(page.locator("#caption")).to_have_text(caption)
    expect(module(page, "body")).to_contain_text("11.5 dB")


def test_free_text_stays_text(show):
    page = show(deployment(MARKUP))
    row(page, "body.wide").click()
    for shown in ("#figures", "#remarks", "#steps", "#details"):
        expect(page.locator(shown)).to_contain_text(MARKUP)
    expect(page.locator("img")).to_have_count(0)


def test_names_stay_text(show):
    awkward = [MARKUP, "__proto__", "inf", 'a"] b', "\u202e\ud800\n"]
    page = show(report_of([layer(name) for name in awkward], name=MARKUP))
    expect(page.locator("#name")).to_have_text(MARKUP)
    for n, name in enumerate(awkward[:4]):
        page.locator("#layers .name").nth(n).click()
        expect(page.locator("#details h2")).to_have_text(name)
    expect(page.locator("img")).to_have_count(0)
