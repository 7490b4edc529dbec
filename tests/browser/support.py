"""Ways to find things on the page, and a model to look at."""

import torch
from torch import nn

import pytorch_to_caffe as p2c


class Block(nn.Module):
    """Two residuals, as in a transformer, and two branches in the second."""

    def __init__(self):
        super().__init__()
        self.conv, self.left, self.right = (nn.Conv2d(4, 4, 3, padding=1) for _ in range(3))
        self.bn, self.act = nn.BatchNorm2d(4), nn.ReLU()

    def forward(self, x):
        x = x + self.act(self.bn(self.conv(x)))
        return x + torch.maximum(self.left(x), self.right(x))


def exported():
    torch.manual_seed(0)
    model = nn.Sequential()
    model.stem, model.body = nn.Conv2d(3, 4, 1), nn.Sequential(*(Block() for _ in range(6)))
    model.head = nn.Conv2d(4, 2, 1)
    return p2c.export(model.eval(), torch.randn(1, 3, 8, 8), name="Blocks")


def node(page, name):
    return page.locator(f'#graph .node[data-layer="{name}"]')


def row(page, name):
    return page.locator(f'#layers tr[data-layer="{name}"]')


def module(page, path):
    return page.locator(f'#tree tr[data-module="{path}"]')


def fact(page, term):
    return page.locator(f'#details dt:text-is("{term}") + dd')


def button(page, group, name):
    return page.locator(group).get_by_role("button", name=name, exact=True)


def names(page, selector):
    return page.locator(selector).evaluate_all("all => all.map((it) => it.dataset.layer)")


def wires(page):
    found = page.locator(".wire[data-to]").evaluate_all("all => all.map((it) => ({...it.dataset}))")
    return {(wire["from"], wire["to"]) for wire in found}
