"""Searching, choosing, sorting and the keyboard."""

from dataclasses import replace

import pytest
import torch
from playwright.sync_api import expect
from torch import nn

import pytorch_to_caffe as p2c
from tests.browser.support import button, exported, fact, module, names, node, row
from tests.report.handmade_reports import layer, report_of


@pytest.fixture(scope="module")
def report():
    result = exported()
    timings = {it.name: 1 + n % 7 for n, it in enumerate(result.net.layer[1:])} | {"head": 9}
    return result.report(timings=timings, verification=result.verify())


def test_from_a_source_line_to_its_surroundings(show, report):
    page = show(report)
    page.keyboard.press("/")
    page.keyboard.type("self.left(")
    assert "body.4.left" in names(page, "#layers [data-layer]")
    assert "body.4.conv" not in names(page, "#layers [data-layer]")
    row(page, "body.4.left").click()
    expect(node(page, "body.4.left")).to_be_in_viewport()
    button(page, "#details", "Show surroundings").click()
    expect(page.locator("#search")).to_have_value("")
    expect(module(page, "body.4")).to_contain_class("chosen")
    expect(row(page, "body.4.conv")).to_be_in_viewport()
    expect(row(page, "body.4.left")).to_contain_class("chosen")


def test_a_search_without_a_hit_says_so(show, report):
    page = show(report)
    page.locator("#search").fill("nothing (like this")
    page.keyboard.press("Enter")
    expect(page.locator("#count")).to_have_text(f"0 of {len(report.layers)} found")


def test_search_finds_the_layers_on_the_cpu(show):
    model = nn.Sequential(nn.Conv2d(3, 4, 1), nn.ReLU(), nn.Softmax(1))
    page = show(p2c.export(model, torch.randn(1, 3, 4, 4), target="dpu").report())
    assert names(page, ".node.host") == ["2"]
    page.locator("#search").fill("CPU")
    assert names(page, "#layers [data-layer]") == ["2"]
    page.keyboard.press("Enter")
    expect(fact(page, "Runs on")).to_contain_text("the CPU: ")


def test_all_views_follow_a_click_in_the_plot(show, report):
    page = show(report)
    plot = page.locator("#plot svg")
    plot.click(position={"x": plot.bounding_box()["width"] - 5, "y": 50})
    for found in (node(page, "head"), row(page, "head"), module(page, "head")):
        expect(found).to_be_in_viewport(ratio=0.3)
    assert names(page, ".chosen[data-layer]") == ["head"] * 3
    expect(page.locator("#details h2")).to_have_text("head")


def test_a_borrowed_layer_is_marked_and_in_no_total(show, report):
    page = show(report)
    page.locator("#search").fill("body.0.bn")
    module(page, "body.0.bn").click()
    expect(module(page, "body.0.bn")).to_contain_text("folded")
    expect(row(page, "body.0.conv")).to_contain_text("borrowed")
    expect(node(page, "body.0.conv")).to_contain_text("borrowed")
    expect(page.locator("#layers tfoot")).to_have_text("Total")


def test_the_total_of_a_module_is_the_same_in_the_tree_and_the_table(show, report):
    page = show(report)
    module(page, "body.2").click()
    (time,) = (f"{it.total.time_ms:.2f}" for it in report.modules if it.path == "body.2")
    expect(module(page, "body.2").locator("td").last).to_have_text(time)
    expect(page.locator("#layers tfoot td").nth(1)).to_have_text(time)


@pytest.mark.parametrize("width", [1280, 800])
def test_name_time_error_and_details_are_in_sight_together(show, report, width):
    page = show(report, width)
    expect(page.locator("#details")).to_be_hidden()
    row(page, "body.0.left").locator(".name").click()
    expect(page.locator("#layers th")).to_contain_text(["Layer", "ms", "Error"])
    for n in range(3):
        expect(row(page, "body.0.left").locator("td").nth(n)).to_be_in_viewport(ratio=0.95)
    expect(page.locator("#details")).to_be_in_viewport(ratio=0.99)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    button(page, "#details", "Show surroundings").click()
    expect(node(page, "body.0.left")).to_be_in_viewport(ratio=0.95)
    page.locator("#search").fill("body.5.left")
    expect(row(page, "body.5.left")).to_be_in_viewport()


def test_long_names_keep_what_tells_them_apart(show):
    paths = [
        f"backbone.{side}_feature_pyramid_network.layers.{n}.multi_head_attention.{end}_projection"
        for side in ("upper", "lower")
        for n in (1, 11)
        for end in ("query", "key")
    ] + [f"{'x' * 60}{letter}{'y' * 60}" for letter in "ab"]
    page = show(report_of([layer(path) for path in paths]))
    lines = page.locator(".node text").all_text_contents()
    labels = [first + second for first, second in zip(lines[::2], lines[1::2], strict=True)]
    for shown in (page.locator("#layers .name").all_text_contents(), labels):
        assert len(set(shown)) == len(paths)
        assert all("…" in text and len(text) < 70 for text in shown)
    cells = page.locator("#layers td:first-child")
    assert cells.evaluate_all("all => all.every((it) => it.scrollWidth <= it.clientWidth)")
    row(page, paths[0]).click()
    for path in (paths[0], paths[0].rpartition(".")[0]):
        name, cell = (module(page, path).locator(it).first.bounding_box() for it in (".name", "td"))
        assert name["x"] + 30 < name["x"] + name["width"] < cell["x"] + cell["width"] - 12


def test_sorting_returns_to_the_top_and_keeps_the_focus(show, report):
    page = show(report)
    row(page, "body.5.left").click()
    button(page, "#layers", "ms").focus()
    page.keyboard.press("Enter")
    assert names(page, "#layers [data-layer]")[0] == "head"
    expect(row(page, "head")).to_be_in_viewport(ratio=0.3)
    expect(page.locator("th[aria-sort] button")).to_be_focused()


def test_the_keyboard_moves_through_every_view(show, report):
    page = show(report)
    title = page.locator("#details h2")
    button(page, "#colourings", "Type").press("Enter")
    expect(button(page, "#colourings", "Type")).to_be_focused()

    module(page, "body").locator(".name").press("Enter")
    for key in ("ArrowDown", "ArrowLeft", "ArrowDown", "ArrowLeft", "ArrowRight"):
        page.keyboard.press(key)
    expect(module(page, "body.1").locator(".name")).to_be_focused()
    expect(module(page, "body.1.left")).to_be_attached()

    row(page, "body.1.act").locator(".name").press("Enter")
    page.keyboard.press("ArrowDown")
    expect(title).to_have_text("body.1.add")
    expect(row(page, "body.1.add").locator(".name")).to_be_focused()

    page.locator("#graph").press("ArrowDown")
    page.keyboard.press("ArrowRight")
    expect(title).to_have_text("body.1.right")

    fact(page, "Fed by").get_by_role("button").press("Enter")
    expect(page.locator("#details")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator("#details")).to_be_hidden()
    expect(row(page, "body.1.add").locator(".name")).to_be_focused()


def test_taking_the_focus_before_the_first_frame_is_no_problem(show, report):
    """A quick user types while the page loads. A browser warns if the page also wants the focus."""
    page = show(report)
    page.add_init_script(
        'new MutationObserver(() => document.getElementById("search")?.focus())'
        ".observe(document, { childList: true, subtree: true })"
    )
    page.reload()
    page.evaluate("new Promise(requestAnimationFrame)")
    expect(page.locator("#search")).to_be_focused()


def test_a_module_that_never_ran_can_be_chosen(show):
    report = report_of([layer("conv")])
    spare = replace(report.modules[1], path="spare", layers=[])
    page = show(replace(report, modules=[*report.modules, spare]))
    module(page, "spare").click()
    expect(page.locator("#count")).to_have_text("0 in spare")
    expect(page.locator(".node")).to_have_count(0)
