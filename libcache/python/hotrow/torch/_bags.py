from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import functional

from hotrow import Ticket
from hotrow._weights import Source
from hotrow.torch._module import NO_KEY, SingleTableModule, refuse_gradients
from hotrow.torch._operator import Lookup
from hotrow.torch._ticket import ModuleTicket

Mode = Literal["sum", "mean"]


def check_pooling(mode: str) -> None:
    if mode == "max":
        raise NotImplementedError("mode='max' is not supported; use 'sum' or 'mean'")
    if mode not in ("sum", "mean"):
        raise ValueError(f"mode must be 'sum' or 'mean', not {mode!r}")


def check_bags(input: Tensor, offsets: Tensor | None, bag_axes: int = 1) -> None:
    if offsets is None and input.dim() != bag_axes + 1:
        raise ValueError(f"without offsets, input must be {bag_axes + 1}-D, not {input.dim()}-D")
    if offsets is not None and (input.dim() != 1 or offsets.dim() != 1):
        raise ValueError("with offsets, input and offsets must both be 1-D")


def check_weights(weights: Tensor, input: Tensor, mode: str) -> None:
    if mode != "sum":
        raise NotImplementedError("per_sample_weights needs mode='sum', as in PyTorch")
    if weights.shape != input.shape:
        raise ValueError(
            f"per_sample_weights has the shape {tuple(weights.shape)}, "
            f"but input has {tuple(input.shape)}"
        )
    if weights.requires_grad and torch.is_grad_enabled():
        refuse_gradients("per_sample_weights with requires_grad, outside torch.no_grad(),")


def without_padding(input: Tensor, padding_idx: int | None) -> Tensor:
    return input if padding_idx is None else input.masked_fill(input == padding_idx, NO_KEY)


def with_last_offset(offsets: Tensor, input: Tensor) -> Tensor:
    if offsets.shape[0] == 0:
        return offsets.new_zeros(1)
    if torch.compiler.is_compiling():  # `pad` would fix the number of keys in the compiled code.
        return torch.cat([offsets, offsets.new_full((1,), input.shape[0])])
    return functional.pad(offsets, (0, 1), value=input.shape[0])


class CachedEmbeddingBag(SingleTableModule):
    """`nn.EmbeddingBag` for inference. As there, a bag and its mean leave out `padding_idx`."""

    def __init__(
        self,
        weights: Source,
        *,
        mode: Mode = "mean",
        include_last_offset: bool = False,
        **options: Any,
    ) -> None:
        check_pooling(mode)
        super().__init__(weights, **options)
        self.mode = mode
        self.include_last_offset = include_last_offset

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        return self._look_up(self._lookup_for(input, offsets, per_sample_weights))

    def start(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Ticket[Tensor]:
        """Begins to fetch the rows that `forward` will miss. The ticket's `wait` is that call."""
        return ModuleTicket(self, self._lookup_for(input, offsets, per_sample_weights))

    def _lookup_for(
        self, input: Tensor, offsets: Tensor | None, per_sample_weights: Tensor | None
    ) -> Lookup:
        check_bags(input, offsets)
        if per_sample_weights is not None:
            check_weights(per_sample_weights, input, self.mode)
        if offsets is not None and not self.include_last_offset:
            offsets = with_last_offset(offsets, input)
        bags = input.shape[0] if offsets is None else offsets.shape[0] - 1
        keys = without_padding(input, self.padding_idx)
        return keys, self.mode, offsets, per_sample_weights, (), (bags, self.embedding_dim)
