"""The page of a real deployment opens with the answer, and keeps its place in the address."""

import pytest
import torch
import torch.nn.functional as F
from playwright.sync_api import expect
from torch import nn

import pytorch_to_caffe as p2c
from tests.browser.support import exported, node, row
from tests.support import Net

DATA = torch.rand(40, 3, 8, 8, generator=torch.Generator().manual_seed(0))


def deployed(target="dpu", gates=2, offset=0.0, **options):
    """A classifier of several nets. With an offset, its scores differ by less than a step."""

    def forward(m, x):
        for conv in m.convs:
            x = F.silu(conv(x)) * 3
        return m.head(x.flatten(1))

    convs = nn.ModuleList(nn.Conv2d(48 if n else 3, 48, 3, padding=1) for n in range(gates))
    model = Net(forward, convs=convs, head=nn.Linear(48 * 64, 200)).eval().requires_grad_(False)
    model.head.bias += offset - model(DATA).mean(0)
    options |= {"calibration": DATA, "task": "classify", "tune_int8": False}
    return p2c.deploy(model, DATA[:1], target=target, **options)


def test_a_ruined_deployment_is_not_green(show):
    deployment = deployed(offset=1000)
    simulation = deployment.simulate_int8(samples=DATA)
    page = show(deployment.report(simulation=simulation, verification=deployment.verify()))
    answer = page.locator("#answer.failed")
    for words in "Not fit to ship", "40 samples", "Most of the noise: head":
        expect(answer).to_contain_text(words)
    assert answer.bounding_box()["y"] < 120
    expect(page.locator("#verdict")).to_contain_text("In float, the files match")
    expect(page.locator(".passed")).to_have_count(0)
    for term in "Nets", "Host steps", "Bytes moved", "Frame time (estimate)":
        expect(page.locator("#figures")).to_contain_text(term)


def test_nnie_is_called_an_estimate(show):
    page = show(deployed("nnie").report())
    expect(page.locator("#figures")).to_contain_text("Top-1 agreement (estimate)")
    expect(page.locator("#figures")).not_to_contain_text("Frame time")


def test_warnings_are_shown(show):
    deployment = deployed(substitute="smooth_as_relus")
    assert deployment.warnings
    expect(show(deployment.report()).locator("#remarks")).to_contain_text(deployment.warnings[0])


def test_blame_sums_to_100_percent(show):
    page = show(deployed().report(), width=1900)
    column = page.locator("#layers th").all_inner_texts()
    column = next(n for n, text in enumerate(column, 1) if text.startswith("Blame"))
    shares = page.locator(f"#layers tr[data-layer] > :nth-child({column})").all_inner_texts()
    total = sum(float(text.strip("<%") or 0) for text in shares)
    assert total == pytest.approx(100, abs=1)


def test_many_steps_have_an_overview_with_whole_reasons(show):
    deployment = deployed(gates=18)
    page = show(deployment.report(simulation=deployment.simulate_int8(samples=DATA[:2])))
    assert page.locator(".step").count() == len(deployment.steps) > 30
    expect(page.locator(".step").last).to_be_in_viewport(ratio=0.9)
    page.get_by_role("button", name=f"All {len(deployment.steps)} steps").click()
    expect(page.locator("#sheet")).to_contain_text(deployment.steps[1].reasons[0])
    expect(page.locator("#sheet-body")).to_be_focused()


def test_the_worst_samples_are_shown_only_on_request(show):
    deployment = deployed(offset=1000, preprocess=p2c.Preprocess(1 / 255))
    assert "data:image" not in deployment.report().render("html")
    page = show(deployment.report(worst_samples=2))
    page.get_by_role("button", name="Show the worst samples").click()
    expect(page.locator("#sheet image, #sheet img").first).to_be_visible()


def test_back_and_links_follow_the_selection(show):
    page = show(exported().report())
    row(page, "stem").click()
    row(page, "body.0.conv").click()
    assert page.url.endswith("#layer=body.0.conv")
    page.reload()
    expect(page.locator("#details h2")).to_contain_text("body.0.conv")
    page.go_back()
    expect(page.locator("#details h2")).to_contain_text("stem")


def test_an_exact_name_opens_that_layer(show):
    model = nn.Sequential()
    model.conv10, model.conv1 = nn.Conv2d(3, 3, 3), nn.Conv2d(3, 3, 3)
    page = show(p2c.export(model, DATA[:1]).report())
    page.locator("#search").fill("conv1")
    page.locator("#search").press("Enter")
    assert page.url.endswith("#layer=conv1&search=conv1")


def test_the_graph_is_fitted_and_collapsed(show):
    page = show(exported().report())
    page.locator("#collapse").click()
    expect(page.locator("#graph .node")).to_have_count(9)  # three layers, and six blocks
    page.locator("#collapse").click()
    page.locator("#fit").click()
    for name in "data", "head":
        expect(node(page, name)).to_be_in_viewport()
