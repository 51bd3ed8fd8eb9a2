"""Writes to the weights in a function that `torch.compile` traces, and that also looks rows up.

The compiler counts such a write before its graph runs, and may make it only at the graph's end. So
a lookup after a write needs a new graph, and a write after a lookup must be told to the table.
"""

import functools
from typing import Any

import torch
from torch import Tensor, fx

from hotrow.torch._operator import define_effect, find_table

_expect_write = define_effect("expect_write", lambda identity: find_table(identity)._expect_write())


def _storage(tensor: Tensor) -> int | None:
    return tensor.untyped_storage()._cdata if torch._C._has_storage(tensor) else None


def _inputs(graph: fx.Graph) -> list[fx.Node]:
    nodes = graph.find_nodes(op="placeholder")
    return [node for node in nodes if isinstance(node.meta.get("example_value"), Tensor)]


def _real(node: fx.Node) -> Tensor:
    tensor: Tensor = node.meta["grapharg"].example
    return tensor


def _writes(tracer: Any, storages: set[int]) -> bool:
    """Whether the graph so far changes one of them, by the versions of the compiler's stand-ins."""
    inputs = _inputs(tracer.graph)
    # A few begin at 1. Once unused inputs are gone we cannot tell which, and take that for a write.
    first_versions = getattr(tracer, "_input_versions_at_beginning", [])
    if len(first_versions) != len(inputs):
        first_versions = [0] * len(inputs)
    stand_ins = [
        (node.meta["example_value"], version)
        for node, version in zip(inputs, first_versions, strict=True)
        if _storage(_real(node)) in storages
    ]
    theirs = {_storage(fake) for fake, _ in stand_ins}
    for node in tracer.graph.nodes:  # A tensor's `data` has a version of its own.
        is_data = getattr(node.target, "__name__", "") == "_get_data_attr"
        if is_data and _storage(node.meta["example_value"]) in theirs:
            stand_ins.append((node.meta["example_value"], 0))
    return any(fake._version != version for fake, version in stand_ins)


def _announce_write(
    tracer: Any, storages: set[int], identity: Tensor, finished: fx.GraphModule
) -> None:
    if not _writes(tracer, storages):
        return
    graph = finished.graph
    with graph.inserting_before(graph.find_nodes(op="output")[0]):
        for node in _inputs(graph):
            if _real(node) is identity:
                graph.call_function(_expect_write, (node,))
    finished.recompile()


def _follows_write(identity: Tensor) -> bool:
    """Runs once, while a lookup is traced. It also has the finished graph looked at."""
    from torch._dynamo.symbolic_convert import InstructionTranslator

    output = InstructionTranslator.current_tx().output
    tracer, storages = output.root_tracer, find_table(identity)._watched_storages()
    output.add_graph_finalizer(functools.partial(_announce_write, tracer, storages, identity))
    return _writes(tracer, storages)


# As `torch.compiler.assume_constant_result` does, which would take seconds to import the compiler.
_follows_write._dynamo_marked_constant = True  # type: ignore[attr-defined]


def order_after_writes(identity: Tensor) -> None:
    """For a lookup that is being traced."""
    if _follows_write(identity):
        torch._dynamo.graph_break(
            msg="a hotrow lookup needs a new graph after a write to its weights; "
            "write outside the compiled function, or leave out fullgraph=True"
        )
