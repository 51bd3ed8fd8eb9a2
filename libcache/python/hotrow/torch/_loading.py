"""Loading a checkpoint's tensor into one of a table's weights."""

from typing import Any

import torch
from torch import Tensor, nn

from hotrow import Table
from hotrow._arrays import plain_tensor
from hotrow._watch import Weight, as_tensor

_LOADED_AT_ONCE_BYTES = 64 << 20


def counts_for(table: Table, name: str, keys: int) -> list[int]:
    """`keys_per_table` for keys that all belong to one table."""
    table._index_of(name)
    return [keys if other == name else 0 for other in table.names]


def load_weight(table: Table, name: str, loaded: Any, *, assign: bool) -> None:
    """Loads by updates, so that other threads get whole rows and `flush` knows which changed."""
    if not isinstance(loaded, Tensor):
        raise ValueError(f"a tensor is needed, not {type(loaded).__name__}")
    table.wait()
    watch = table._watch(name)
    stored = as_tensor(table._weights[name].rows)
    if loaded.shape != stored.shape or loaded.is_floating_point() != stored.is_floating_point():
        raise ValueError(
            f"{tuple(loaded.shape)} of {loaded.dtype} "
            f"does not fit {tuple(stored.shape)} of {stored.dtype}"
        )
    plain = plain_tensor(loaded, "the tensor", may_copy=True)
    is_plain = plain.untyped_storage() is loaded.untyped_storage()
    if assign and watch.follows and is_plain and watch.is_like(loaded) and loaded.stride(1) == 1:
        table._replace_weights(name, loaded)
        return

    # A model's parameter is the model's to load, whether or not the cache may update it.
    tied = watch.tied()
    is_parameter = isinstance(tied, nn.Parameter) and not isinstance(tied, Weight)
    by_copy = table.config["disable_uvm_update"] if table._writable else is_parameter
    ids = table._sparse_ids(name)
    step = max(1, _LOADED_AT_ONCE_BYTES // stored[0].nbytes)
    for first in range(0, len(stored), step):
        part = slice(first, first + step)
        rows = plain[part].to(stored).contiguous()
        new, old = rows.view(torch.uint8), stored[part].view(torch.uint8)
        if torch.equal(new, old):
            continue
        if by_copy:
            watch.rows[part] = rows
            continue
        table._require_writable(for_weights=True)
        changed = (new != old).any(1).nonzero().flatten()
        keys = changed + first if ids is None else torch.from_numpy(ids[part])[changed.cpu()]
        table.update(keys, rows[changed], keys_per_table=counts_for(table, name, len(keys)))
