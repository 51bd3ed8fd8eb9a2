"""A lookup on tensors: as a plain function, and as the operator that `torch.compile` sees."""

import itertools
import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hotrow import Table, _core

#: The mode that copies stored rows. The others are those of `Table.pool`.
COPY = "copy"

_tables: weakref.WeakValueDictionary[int, Table] = weakref.WeakValueDictionary()
_handles = itertools.count()


def register(table: Table) -> int:
    """An operator takes no objects, so it names the table by a number that is never used again."""
    handle = next(_handles)
    _tables[handle] = table
    return handle


def look_up(
    table: _core.Table,
    keys: Tensor,
    mode: str,
    offsets: Tensor | None,
    weights: Tensor | None,
    keys_per_table: Sequence[int],
    shape: Sequence[int],
    dtype: torch.dtype,
) -> Tensor:
    # The GPU returns rows to pinned memory several times as fast, and PyTorch recycles it.
    out = keys.new_empty(shape, dtype=dtype, pin_memory=keys.is_cpu and table.engine == "gpu")
    if mode == COPY:
        table.find(keys.contiguous(), out, None, keys_per_table)
    else:
        offsets = None if offsets is None else offsets.contiguous()
        weights = None if weights is None else weights.contiguous()
        table.pool(keys.contiguous(), out, mode, offsets, weights, keys_per_table)
    return out


# A lookup changes what the cache holds, but no later result, so the operator counts as pure.
@torch.library.custom_op("hotrow::look_up", mutates_args=())
def look_up_operator(
    handle: int,
    keys: Tensor,
    mode: str,
    offsets: Tensor | None,
    weights: Tensor | None,
    keys_per_table: Sequence[int],
    shape: Sequence[int],
    dtype: torch.dtype,
) -> Tensor:
    table = _tables[handle]._core
    return look_up(table, keys, mode, offsets, weights, keys_per_table, shape, dtype)


@look_up_operator.register_fake
def _describe(handle: int, keys: Tensor, *arguments: Any) -> Tensor:
    *_, shape, dtype = arguments
    return keys.new_empty(shape, dtype=dtype)
