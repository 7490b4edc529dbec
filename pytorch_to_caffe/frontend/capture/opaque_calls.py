"""Records a whole function or module call as one node, for the converter registered for it."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor

from ...torch_private import tree_map
from . import refusals
from .recorder import Recorder
from .trace import find, substitute


def hand_over(
    recorder: Recorder,
    key: Hashable,
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    """Run the call on untracked copies, so that it may do anything, even leave PyTorch."""
    copies: list[tuple[Tensor, Tensor]] = []

    def untracked(tensor: Tensor) -> Tensor:
        if not recorder.memory.is_activation(tensor):
            return tensor
        copies.append((tensor, tensor.clone()))
        recorder.memory.define_constant(copies[-1][1], blank=False)
        return copies[-1][1]

    with recorder.calling(getattr(key, "__name__", "function")):
        with recorder.suspended():
            arguments = recorder.read((args, kwargs))
            args, kwargs = substitute(Tensor, untracked, (args, kwargs))
        earlier_blockers = len(recorder.trace.blockers)
        returned = function(*args, **kwargs)
        del recorder.trace.blockers[earlier_blockers:]
        if any(map(recorder.memory.is_activation, find(Tensor, returned))):
            recorder.block(refusals.HIDDEN_ARGUMENT)
        with recorder.suspended():
            result = tree_map(lambda x: x.clone() if isinstance(x, Tensor) else x, returned)
            recorder.add_node(key, arguments, result)
            changed = [(original, copy) for original, copy in copies if _differ(original, copy)]
        for original, copy in changed:
            if copy is returned:
                return original.copy_(result)
            recorder.block(refusals.CHANGED_ARGUMENT)
        return result


def _differ(first: Tensor, second: Tensor) -> bool:
    return first.shape != second.shape or not torch.allclose(first, second, 0, 0, equal_nan=True)
