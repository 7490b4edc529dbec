"""The graph shows the net's structure, at any size."""

import itertools
import random
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from tests.browser.support import button, exported, fact, module, names, node, row, wires
from tests.report.handmade_reports import layer, report_of

# The wires that pass through a node, or that do not start and end at their own.
FAULTY_WIRES = """() => {
  const boxes = [...document.querySelectorAll(".node")].map((it) => [
    it.dataset.layer, it.querySelector("rect").getBoundingClientRect(),
  ]);
  const within = (box, { x, y }, by) =>
    box.left - by < x && x < box.right + by && box.top - by < y && y < box.bottom + by;
  return [...document.querySelectorAll(".wire[data-to]")].filter((wire) => {
    const length = wire.getTotalLength();
    const at = (distance) => wire.getPointAtLength(distance).matrixTransform(wire.getScreenCTM());
    const touches = (name, end) => boxes.some(([it, box]) => it === name && within(box, end, 3));
    const points = Array.from({ length: length / 12 }, (_, n) => at(12 * n));
    return points.some((point) => boxes.some(([, box]) => within(box, point, -2)))
      || !touches(wire.dataset.from, at(0)) || !touches(wire.dataset.to, at(length));
  }).map((wire) => ({ ...wire.dataset }));
}"""


@pytest.fixture(scope="module")
def report():
    return exported().report()


def test_a_block_has_both_residuals_and_stubs_for_the_wires_that_leave_it(show, report):
    page = show(report)
    module(page, "body.1").click()
    assert {("body.0.add_2", "body.1.add"), ("body.1.add", "body.1.add_2")} <= wires(page)
    assert names(page, ".stub.source") == ["body.0.add_2"]
    assert names(page, ".stub.readers") == ["body.2.conv"]
    page.locator(".stub.readers").click()
    expect(page.locator("#scope")).to_have_text("(model) › body › 2")  # noqa: RUF001
    expect(node(page, "body.2.conv")).to_contain_class("chosen")


def test_branches_lie_side_by_side(show, report):
    page = show(report)
    left, right = (node(page, f"body.0.{side}").bounding_box() for side in ("left", "right"))
    assert left["y"] == right["y"]
    assert left["x"] + left["width"] < right["x"]


@pytest.mark.parametrize("seed", range(3))
def test_a_random_net_has_every_wire_and_nothing_overlaps(show, seed):
    draw = random.Random(seed)
    layers = [layer("n0", type="Input")]
    for n in range(1, 40):
        near = [f"n{draw.randrange(max(0, n - reach), n)}" for reach in (3, 15)]
        layers.append(layer(f"n{n}", *near[: draw.choice([0, 1, 1, 1, 2, 2, 2])]))
    page = show(report_of(layers))
    assert wires(page) == {(bottom, it.name) for it in layers for bottom in it.bottoms}
    assert page.evaluate(FAULTY_WIRES) == []
    places = page.locator(".node, .stub").evaluate_all(
        "all => all.map((it) => it.getAttribute('transform'))"
    )
    assert len(set(places)) == len(places) >= 40


def test_details_link_by_layer_past_an_in_place_blob(show, report):
    page = show(report)
    row(page, "body.0.add").click()
    expect(fact(page, "Reads")).to_contain_text("body.0.conv")
    expect(fact(page, "Fed by").get_by_role("button")).to_have_text(["stem", "body.0.act"])
    button(page, "#details", "body.0.act").click()
    expect(fact(page, "Feeds")).to_have_text("body.0.add")
    expect(node(page, "body.0.act")).to_contain_class("chosen")


def test_a_wire_leads_to_the_layer_that_takes_a_blob_as_its_weights(show):
    fill = replace(layer("fill", "slot", "a", type="Eltwise"), tops=["slot"])
    inputs = [layer("a", type="Input"), layer("b", type="Input"), layer("slot", type="Parameter")]
    page = show(report_of([*inputs, fill, layer("product", "b", weight_blob="slot")]))
    assert {source for source, reader in wires(page) if reader == "product"} == {"b", "fill"}


def test_a_shared_activation_is_drawn_where_it_runs(show):
    chain = ["a.conv", "a.act", "b.first", "a.act_2", "b.second"]
    layers = [layer("data", type="Input", module="")]
    for before, name in itertools.pairwise(["data", *chain]):
        layers.append(layer(name, before, module=name.removesuffix("_2")))
    page = show(report_of(layers))
    module(page, "b").click()
    assert names(page, ".node") == chain[2:]
    assert names(page, ".node.borrowed") == ["a.act_2"]
    expect(page.locator("#layers tfoot")).to_contain_text("2.0 k")
    row(page, "a.act_2").click()
    expect(fact(page, "Borrowed")).to_have_text("it counts under a.act")


def test_zooming_keeps_the_chosen_layer_in_sight(show, report):
    page = show(report)
    row(page, "head").click()
    tall = node(page, "head").bounding_box()["height"]
    for _ in range(2):
        page.get_by_label("Zoom out").click()
    assert node(page, "head").bounding_box()["height"] < 0.7 * tall
    expect(node(page, "head")).to_be_in_viewport(ratio=0.9)


def test_thousands_of_layers_keep_their_labels_and_a_small_document(show):
    layers = [layer("data", type="Input", module="")]
    for block, part in itertools.product(range(500), range(10)):
        skip = [layers[-10].name] if part == 9 else []
        layers.append(layer(f"blocks.{block}.conv{part}", layers[-1].name, *skip))
    layers[3210] = replace(layers[3210], type="Needle")
    page = show(report_of(layers))
    page.locator("#search").fill("needle")
    page.keyboard.press("Enter")
    page.locator("#search").fill("")
    name = layers[3210].name
    for found in (node(page, name), row(page, name), module(page, name)):
        expect(found).to_be_in_viewport()
    expect(node(page, name).locator("text").first).to_have_text(name)
    assert page.locator("*").count() < 6000
    for pane, find in (("#graph", node), ("#layers", row)):
        page.locator(pane).evaluate("pane => pane.scrollTop = pane.scrollHeight")
        expect(find(page, layers[-1].name)).to_be_in_viewport()
