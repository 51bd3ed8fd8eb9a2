"""A lookup on tensors: as a plain function, and as the operator that `torch.compile` sees."""

import secrets
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import _is_tracing, _len_torch_dispatch_stack
from torch.compiler import is_compiling

from hotrow import Table, _core

#: The mode that copies stored rows. The others are those of `Table.pool`.
COPY = "copy"

#: The keys, the mode, the offsets, the keys' weights, the keys of each table, the output's shape.
Lookup = tuple[Tensor, str, Tensor | None, Tensor | None, Sequence[int], Sequence[int]]

_tables: weakref.WeakValueDictionary[int, Table] = weakref.WeakValueDictionary()


def register(table: Table) -> Tensor:
    """Returns a random number by which the operator, which takes no objects, finds the table.

    As a tensor it is an input of compiled code, so that like modules share one compilation.
    """
    identity = secrets.randbits(63)
    _tables[identity] = table
    with torch.inference_mode(False):
        return torch.tensor([identity], device="cpu")


def fingerprint(table: Table) -> str:
    """Names the table for other processes, by its format and a hash of all its rows."""
    table.wait()
    return f"{_format_of(table)}, hash {table._core.digest():016x}"


def _format_of(table: Table) -> str:
    rows = {name: weights.rows.shape[0] for name, weights in table._weights.items()}
    return f"{rows} rows of {table.dim} {table.config['value_dtype']}"


def find_table(number: Tensor, wanted: str = "") -> Table:
    identity = int(number)
    if (table := _tables.get(identity)) is not None and not table.closed:
        return table
    alike = [
        table
        for table in set(_tables.values())
        if not table.closed and wanted.startswith(_format_of(table))
    ]
    matches = [table for table in alike if fingerprint(table) == wanted]
    if len(matches) == 1:
        _tables[identity] = matches[0]
        return matches[0]
    if not wanted:
        raise RuntimeError("the hotrow module of this program is closed, or not in this process")
    raise RuntimeError(
        f"this program needs one hotrow module with the weights that it was exported with "
        f"({wanted}), but this process has {len(matches)}"
    )


def needs_operator(keys: Tensor) -> bool:
    """An operator's dispatch costs more than a lookup, so only tracers and wrappers get one."""
    if is_compiling() or type(keys) is not Tensor or _len_torch_dispatch_stack():
        return True
    if _is_tracing():
        raise NotImplementedError("torch.jit.trace is not supported; use torch.compile")
    return False


def look_up(
    table: _core.Table,
    keys: Tensor,
    mode: str,
    offsets: Tensor | None,
    weights: Tensor | None,
    keys_per_table: Sequence[int],
    shape: Sequence[int],
    dtype: torch.dtype,
    ticket: _core.Ticket | None = None,
) -> Tensor:
    # The GPU returns rows to pinned memory several times as fast, and PyTorch recycles it.
    if keys.is_cpu and table.uses_gpu:
        out = keys.new_empty(size=shape, dtype=dtype, pin_memory=True)
    else:
        out = keys.new_empty(size=shape, dtype=dtype)  # Parsed faster as a keyword.
    if mode == COPY:
        table.find(keys.contiguous(), out, None, keys_per_table, ticket)
    else:
        offsets = None if offsets is None else offsets.contiguous()
        weights = None if weights is None else weights.contiguous()
        table.pool(keys.contiguous(), out, mode, offsets, weights, keys_per_table, ticket)
    return out


def _describe_rows(keys: Tensor, *arguments: Any) -> Tensor:
    *_, shape, dtype = arguments
    return keys.new_empty(shape, dtype=dtype)


def _register(name: str, schema: str, run: Callable[..., Any], describe: Callable[..., Any]) -> Any:
    """Operators stay out of the compiler's CUDA graphs, whose replays would not look at `identity`
    or the weights' version. Before PyTorch had a tag for that, an input on the CPU did the same."""
    names = ("pt2_compliant_tag", "cudagraph_unsafe")
    tags = [getattr(torch.Tag, tag) for tag in names if hasattr(torch.Tag, tag)]
    torch.library.define(f"hotrow::{name}", schema, tags=tags)
    torch.library.impl(f"hotrow::{name}", "default", run)
    torch.library.register_fake(f"hotrow::{name}", describe)
    return getattr(torch.ops.hotrow, name).default


def define_effect(name: str, run: Callable[..., None], *arguments: str) -> Any:
    """An operator without output. It claims to change `identity`, or it would be left out."""
    schema = f"({', '.join(['Tensor(a!) identity', *arguments])}) -> ()"
    return _register(name, schema, run, lambda *_: None)


def define(
    name: str,
    function: Callable[..., Any],
    returns: str = "Tensor",
    describe: Callable[..., Any] = _describe_rows,
) -> Any:
    """Makes an operator of a function with the arguments of `look_up`.

    A lookup changes what the cache holds, but no later result, so it counts as pure.
    """

    def run(keys: Tensor, identity: Tensor, wanted: str, *request: Any) -> Any:
        return function(find_table(identity, wanted)._core, keys, *request)

    schema = (
        "(Tensor keys, Tensor identity, str fingerprint, str mode, Tensor? offsets, "
        f"Tensor? weights, SymInt[] keys_per_table, SymInt[] shape, ScalarType dtype) -> {returns}"
    )
    return _register(name, schema, run, describe)


look_up_operator = define("look_up", look_up)
