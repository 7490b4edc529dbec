"""Gives ``nn.TransformerEncoder`` the values of its fast path, which capture has to turn off.

That path drops the padded positions, and puts zeros there before the final norm.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn


def with_fast_path_values(
    forward: Callable[..., Any],
    encoder: nn.TransformerEncoder,
    src: Tensor,
    mask: Tensor | None = None,
    src_key_padding_mask: Tensor | None = None,
    is_causal: bool | None = None,
) -> Any:
    """Run the encoder's plain ``forward``, with zeros wherever the fast path would give them."""
    arguments = encoder, src, mask, src_key_padding_mask, is_causal
    drops_padding = getattr(encoder, "use_nested_tensor", False) and not encoder.layers[0].training
    if not drops_padding or src_key_padding_mask is None or mask is not None or src.ndim != 3:
        return forward(*arguments)
    dropped = _dropped(src_key_padding_mask, getattr(encoder, "mask_check", True))
    if encoder.norm is None:
        return forward(*arguments).masked_fill(dropped, 0)
    with encoder.norm.register_forward_pre_hook(lambda _, xs: xs[0].masked_fill(dropped, 0)):
        return forward(*arguments)


def _dropped(padding: Tensor, mask_check: bool) -> Tensor:
    padded = padding if padding.dtype == torch.bool else padding != 0
    if mask_check and padded.shape[1] > 1:  # padding before a token turns the fast path off
        padded = padded & ~(padded[:, :-1] & ~padded[:, 1:]).any()
    return padded.unsqueeze(-1)
