from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from hotrow import Ticket
from hotrow._weights import Source
from hotrow.torch._bags import (
    Mode,
    check_bags,
    check_pooling,
    check_weights,
    with_last_offset,
    without_padding,
)
from hotrow.torch._module import CachedModule
from hotrow.torch._operator import Lookup
from hotrow.torch._ticket import ModuleTicket

Features = Mapping[str, Tensor]
#: How many bags each name has, or None for a packed call.
Bags = dict[str, int] | None


def _output_of(rows: Tensor, bags: Bags) -> Tensor | dict[str, Tensor]:
    if bags is None:
        return rows
    return dict(zip(bags, rows.split_with_sizes(list(bags.values())), strict=True))


class _CollectionTicket(ModuleTicket[Tensor | dict[str, Tensor]]):
    def __init__(self, module: CachedModule, lookup: Lookup, bags: Bags) -> None:
        super().__init__(module, lookup)
        self._bags = bags

    def _output_of(self, rows: Tensor) -> Tensor | dict[str, Tensor]:
        return _output_of(rows, self._bags)


class CachedEmbeddingBagCollection(CachedModule):
    """Several tables of one row format that share a cache and are pooled in one call.

    Its state dict is that of an `nn.ModuleDict` of `nn.EmbeddingBag`.
    """

    def __init__(
        self,
        weights: Mapping[str, Source],
        *,
        mode: Mode = "mean",
        include_last_offset: bool = False,
        padding_idx: int | Mapping[str, int] | None = None,
        **options: Any,
    ) -> None:
        check_pooling(mode)
        if not isinstance(weights, Mapping) or not weights:
            raise TypeError("weights must map at least one table's name to its rows")
        super().__init__(weights, **options)
        self.names = self.table.names
        self.mode = mode
        self.include_last_offset = include_last_offset
        given: Mapping[str, int | None] = (
            padding_idx
            if isinstance(padding_idx, Mapping)
            else dict.fromkeys(self.names, padding_idx)
        )
        self._check_names("padding_idx", given)
        self._padding = [self._checked_padding(given.get(name), name) for name in self.names]
        self._pads_alike = len(set(self._padding)) == 1

    def forward(
        self,
        input: Tensor | Features,
        offsets: Tensor | Features | None = None,
        per_sample_weights: Tensor | Features | None = None,
        keys_per_table: Sequence[int] | None = None,
    ) -> Tensor | dict[str, Tensor]:
        """Takes each table's `nn.EmbeddingBag` arguments by name, and returns its rows by name.

        Packed arguments save the kernels that pack them. An input of [tables, bags, keys] gives
        [tables, bags, dim]. A 1-D input that is grouped by table, with offsets through all of it
        and `keys_per_table`, gives [bags, dim].
        """
        lookup, bags = self._lookup_for(input, offsets, per_sample_weights, keys_per_table)
        return _output_of(self._look_up(lookup), bags)

    def start(
        self,
        input: Tensor | Features,
        offsets: Tensor | Features | None = None,
        per_sample_weights: Tensor | Features | None = None,
        keys_per_table: Sequence[int] | None = None,
    ) -> Ticket[Tensor | dict[str, Tensor]]:
        """Begins to fetch the rows that `forward` will miss. The ticket's `wait` is that call."""
        lookup, bags = self._lookup_for(input, offsets, per_sample_weights, keys_per_table)
        return _CollectionTicket(self, lookup, bags)

    def update(self, name: str, indices: Tensor, rows: Tensor) -> None:
        """Overwrites rows of one table, given as they are stored, in the cache and the weights."""
        self._write(self.table.update, name, indices, rows)

    def accumulate(self, name: str, indices: Tensor, deltas: Tensor) -> None:
        self._write(self.table.accumulate, name, indices, deltas)

    def __getattr__(self, name: str) -> Any:
        """`collection.user.weight`, since PyTorch's checkpoint tools follow state dict keys."""
        if name in self.__dict__.get("names", ()):
            return SimpleNamespace(weight=self._weight(name))
        return super().__getattr__(name)

    def _check_names(self, field: str, named: Mapping[str, Any]) -> None:
        if unknown := [name for name in named if name not in self.names]:
            raise ValueError(f"{field} names {unknown}, but the tables are {list(self.names)}")

    def _lookup_for(
        self,
        input: Tensor | Features,
        offsets: Tensor | Features | None,
        weights: Tensor | Features | None,
        counts: Sequence[int] | None,
    ) -> tuple[Lookup, Bags]:
        if isinstance(input, Tensor):
            if isinstance(offsets, Mapping) or isinstance(weights, Mapping):
                raise TypeError("with a packed input, the other arguments must be packed too")
            return self._packed(input, offsets, weights, counts), None
        if isinstance(offsets, Tensor) or isinstance(weights, Tensor):
            raise TypeError("with inputs by name, the other arguments must be by name too")
        return self._by_name(input, offsets or {}, weights or {})

    def _packed(
        self,
        input: Tensor,
        offsets: Tensor | None,
        weights: Tensor | None,
        counts: Sequence[int] | None,
    ) -> Lookup:
        check_bags(input, offsets, bag_axes=2)
        if weights is not None:
            check_weights(weights, input, self.mode)
        tables = len(self.names)
        bags: Sequence[int] = input.shape[:2]
        if offsets is None:
            if bags[0] != tables:
                raise ValueError(f"input has {bags[0]} tables on its first axis, not {tables}")
            counts = [input.numel() // tables] * tables
        else:
            offsets = offsets if self.include_last_offset else with_last_offset(offsets, input)
            bags = (offsets.shape[0] - 1,)
        if counts is None or len(counts) != tables:
            raise ValueError(f"with offsets, keys_per_table must count the keys of {tables} tables")
        return self._pooling(input, bags, offsets, weights, counts)

    def _by_name(
        self, inputs: Features, offsets: Features, weights: Features
    ) -> tuple[Lookup, Bags]:
        self._check_names("input", inputs)
        self._check_names("offsets", offsets)
        self._check_names("per_sample_weights", weights)
        names = [name for name in self.names if name in inputs]
        if not names:
            keys = self._identity.new_empty(0)
            return self._pooling(keys, (0,), None, None, [0] * len(self.names)), {}
        starts, slips, factors = [], [], []
        total = 0
        for name in names:
            keys, own = inputs[name], offsets.get(name)
            check_bags(keys, own)
            if own is None:
                own = torch.arange(keys.shape[0], device=keys.device) * keys.shape[1]
            else:
                own = own if self.include_last_offset else with_last_offset(own, keys)
                slips += [own[0], own[-1] - keys.shape[0]]
                own = own[:-1]
            starts.append(own + total)
            total += keys.numel()
            if name in weights:
                check_weights(weights[name], keys, self.mode)
                factors.append(weights[name].flatten())
            elif weights:
                factors.append(torch.ones(keys.numel(), device=keys.device))

        # Offsets that do not span their own input would move keys into a neighbour's bag. Adding
        # the difference to the last offset has them reported as broken, without a wait.
        last = starts[0].new_full((1,), total)
        if slips:
            last = last + torch.stack(slips).abs().sum()
        bags = [len(own) for own in starts]
        lookup = self._pooling(
            torch.cat([inputs[name].flatten() for name in names]),
            (sum(bags),),
            torch.cat([*starts, last]),
            torch.cat(factors) if weights else None,
            [inputs[name].numel() if name in inputs else 0 for name in self.names],
        )
        return lookup, dict(zip(names, bags, strict=True))

    def _pooling(
        self,
        keys: Tensor,
        bags: Sequence[int],
        offsets: Tensor | None,
        weights: Tensor | None,
        counts: Sequence[int],
    ) -> Lookup:
        if self._pads_alike:
            keys = without_padding(keys, self._padding[0])
        else:
            parts = zip(keys.flatten().split_with_sizes(counts), self._padding, strict=True)
            keys = torch.cat([without_padding(part, padding) for part, padding in parts])
        return keys, self.mode, offsets, weights, counts, (*bags, self.embedding_dim)
