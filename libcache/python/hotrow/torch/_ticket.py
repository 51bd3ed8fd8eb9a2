"""A module's ticket: as plain functions, and as the operators that `torch.compile` sees.

Compiled code can hold only tensors. So a ticket is the copy of its arguments, and its fetch belongs
to the storage of the copied keys, with which it is found and dropped.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from hotrow import _core
from hotrow._arrays import copy_of
from hotrow._table import check_pooled_dtype
from hotrow._ticket import Output, Ticket
from hotrow.torch._operator import (
    COPY,
    Lookup,
    define,
    define_effect,
    find_table,
    look_up,
    needs_operator,
)

if TYPE_CHECKING:
    from hotrow.torch._module import CachedModule


def _state_of(table: _core.Table, keys: Tensor) -> _core.Ticket:
    attributes = vars(keys.untyped_storage())
    state: _core.Ticket | None = attributes.get("_hotrow_ticket")
    if state is None:
        state = attributes["_hotrow_ticket"] = _core.Ticket(table)
    return state


def _start(
    table: _core.Table,
    keys: Tensor,
    mode: str,
    offsets: Tensor | None,
    weights: Tensor | None,
    counts: Sequence[int],
    shape: Sequence[int],
    dtype: torch.dtype,
) -> list[Tensor]:
    """Returns copies of the tensors that are given."""
    copies = [copy_of(keys, "keys"), copy_of(offsets, "offsets"), copy_of(weights, "weights")]
    keys, offsets, weights = copies
    state = _state_of(table, keys)
    if mode == COPY:
        table.start_find(keys, None, None, counts, state)
    else:
        check_pooled_dtype(dtype)
        bags = torch.Size(shape[:-1]).numel()
        table.start_pool(keys, None, bags, mode, offsets, weights, counts, state)
    return [copy for copy in copies if copy is not None]


def _commit(table: _core.Table, keys: Tensor, *request: Any) -> Tensor:
    return look_up(table, keys, *request, _state_of(table, keys))  # type: ignore[call-arg]


def _describe_start(keys: Tensor, *arguments: Any) -> list[Tensor]:
    *_, offsets, weights, _, _, _ = arguments
    return [given.new_empty(given.shape) for given in (keys, offsets, weights) if given is not None]


def _run_check(identity: Tensor, wanted: str, keys: Tensor, _: Tensor) -> None:
    table = find_table(identity, wanted)._core
    table.check(_state_of(table, keys))


_start_operator = define(
    "start",
    _start,
    returns="Tensor[]",
    describe=_describe_start,
)
_commit_operator = define("commit", _commit)
_check_operator = define_effect(
    "check", _run_check, "str fingerprint", "Tensor keys", "Tensor rows"
)


class ModuleTicket(Ticket[Output]):
    def __init__(self, module: "CachedModule", lookup: Lookup) -> None:
        keys, mode, offsets, weights, counts, shape = lookup
        self._module = module
        self._dtype = module.dtype
        if needs_operator(keys):
            copies = module._call_operator(_start_operator, lookup, self._dtype)
        else:
            copies = _start(module._core, *lookup, self._dtype)
        offsets = None if offsets is None else copies[1]
        weights = None if weights is None else copies[-1]
        self._lookup = copies[0], mode, offsets, weights, tuple(counts), shape
        self._rows: Tensor | None = None

    def wait(self) -> Output:
        module, keys = self._module, self._lookup[0]
        if self._rows is None:
            if needs_operator(keys):
                self._rows = module._call_operator(_commit_operator, self._lookup, self._dtype)
            else:
                self._rows = _commit(module._core, *self._lookup, self._dtype)
        elif not needs_operator(keys):
            module._core.join(_state_of(module._core, keys), self._rows)
        return self._output_of(self._rows)

    def check(self) -> None:
        module, keys = self._module, self._lookup[0]
        if self._rows is None:
            self.wait()
        if needs_operator(keys):
            _check_operator(module._identity, module._fingerprint(), keys, self._rows)
        else:
            module._core.check(_state_of(module._core, keys))

    def _output_of(self, rows: Tensor) -> Output:
        return rows  # type: ignore[return-value]
