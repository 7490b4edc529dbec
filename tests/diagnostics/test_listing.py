"""A refusal names each cause once, and leads with the step that helps most."""

import torch
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe.diagnostics import Blocker, Deploy, Origin, SetOption, StopAt
from tests.support import Net, refusal

SMOOTH = SetOption("substitute", ["smooth"], "replace it")


def blockers(call, count, remedies):
    origins = (Origin(call, call, f"{call}.{n}", file="net.py", line=n % 5) for n in range(count))
    return [Blocker(origin, f"no {call}", remedies) for origin in origins]


def test_many_blockers_make_a_short_message_and_a_complete_list():
    model = nn.Sequential(*(Net(lambda _, x: x + torch.rand_like(x)) for _ in range(30)))
    error = refusal(model, torch.ones(1, 2))
    assert [blocker.origin.module for blocker in error.blockers] == list(map(str, range(30)))
    assert "30 blockers with 1 cause" in str(error) and "'0', '1', '2' and 27 more" in str(error)
    assert len(str(error).splitlines()) < 9


def test_every_cause_is_named_after_the_best_step():
    many, few = blockers("silu", 57, [SMOOTH, Deploy()]), blockers("sort", 2, ["drop it"])
    lines = str(p2c.ExportError.listing([*few, *many])).splitlines()
    assert "`deploy`" in lines[1] and lines[1].endswith("removes 57 of them.")
    assert {"1. sort, 2 times: no sort", "2. silu, 57 times: no silu"} <= set(lines)
    assert "   and at 2 more lines" in lines


def test_a_substitution_leads_where_it_removes_more():
    every = blockers("silu", 3, [SMOOTH]) + blockers("tanh", 2, [Deploy(), SMOOTH])
    lead = str(p2c.ExportError.listing(every)).splitlines()[1]
    assert lead == "First, pass substitute=['smooth'] to replace it. That removes all of them."


def test_the_stops_of_parallel_branches_are_joined():
    heads = [Blocker(Origin("f", "f", name), "no f", StopAt((f"{name}.conv",))) for name in "ab"]
    assert "stop_at=['a.conv', 'b.conv']" in str(p2c.ExportError.listing(heads))
