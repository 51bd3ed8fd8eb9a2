"""The modules take part in PyTorch's machinery as any other nn.Module does."""

import copy
import io
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from support import cached
from torch import nn
from torch._dynamo.testing import CompileCounterWithBackend
from torch.distributed._functional_collectives import AsyncCollectiveTensor
from torch.fx.experimental.proxy_tensor import make_fx

import hotrow
from hotrow.torch import CachedEmbedding, CachedEmbeddingBag, CachedEmbeddingBagCollection


class Scaled(CachedEmbedding):
    def __init__(self, weights, **options):
        super().__init__(weights, **options)
        self.scale = nn.Parameter(torch.randn(16))
        self.norm = nn.LayerNorm(16)
        self.register_buffer("shift", torch.randn(16))

    def forward(self, input):
        return self.norm(super().forward(input) * self.scale + self.shift)


def test_a_subclass_keeps_its_own_state(weights, device):
    first = cached(Scaled, weights, device).to(device)
    second = cached(Scaled, torch.zeros(1000, 16), device, writable=True).to(device)
    assert set(first.state_dict()) == {"weight", "scale", "shift", "norm.weight", "norm.bias"}
    second.load_state_dict(first.state_dict())
    keys = torch.arange(50, device=device)
    assert torch.equal(first(keys), second(keys))
    first(keys).sum().backward()
    assert first.scale.grad is not None
    assert not first.requires_grad_(False).norm.weight.requires_grad
    assert first.requires_grad_().scale.requires_grad
    assert {value.dtype for value in first.half().parameters()} == {torch.float16}
    assert second.load_state_dict({"weight": weights}, strict=False).missing_keys[0] == "scale"


def test_load_hooks_run(weights, device):
    module = cached(CachedEmbedding, torch.zeros(1000, 16), device, writable=True)
    module.register_load_state_dict_pre_hook(
        lambda _, state, prefix, *rest: state.update({f"{prefix}weight": state.pop(f"{prefix}old")})
    )
    nn.Sequential(module).load_state_dict({"0.old": weights})
    assert torch.equal(module(torch.arange(1000)), weights)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda tensor: AsyncCollectiveTensor(torch.cat([tensor, tensor]))[len(tensor) :],
        lambda tensor: torch._neg_view(-tensor),
        lambda tensor: nn.Parameter(tensor, requires_grad=False),
    ],
    ids=["collective", "negated", "parameter"],
)
def test_wrappers_and_lazy_views_as_arguments(weights, device, wrap):
    bag = cached(CachedEmbeddingBag, weights, device, mode="sum", writable=True)
    keys, offsets = torch.tensor([5, 6, 7], device=device), torch.tensor([0, 1], device=device)
    factors, rows = torch.randn(3, device=device), torch.randn(3, 16, device=device)
    expected = bag(keys, offsets, factors)
    assert torch.equal(bag(wrap(keys), wrap(offsets), wrap(factors)), expected)
    assert torch.equal(bag(keys, wrap(offsets), wrap(factors)), expected)
    bag.update(wrap(keys), wrap(rows))
    assert torch.equal(bag.table.find(wrap(keys)), rows)
    assert torch.equal(cached(CachedEmbedding, weights, device)(wrap(keys)), rows)
    bag.load_state_dict({"weight": wrap(torch.ones(1000, 16))})
    assert (weights == 1).all()


def test_tensors_without_plain_memory_are_evaluated_or_refused(weights, device):
    module = cached(CachedEmbedding, weights, device)
    zeros = torch._efficientzerotensor(3, dtype=torch.int64, device=device)
    assert torch.equal(module.table.find(zeros).cpu(), weights[[0, 0, 0]])
    keys = torch.arange(3, device=device)
    for wrap in [AsyncCollectiveTensor, torch._neg_view]:
        with pytest.raises(TypeError, match="weights must be a plain tensor"):
            cached(CachedEmbedding, wrap(weights), device)
        with pytest.raises(TypeError, match="out must be a plain tensor"):
            module.table.find(keys, out=wrap(torch.zeros(3, 16, device=device)))
    with pytest.raises(TypeError, match="dense"):
        module.table.find(keys.to_sparse())
    with pytest.raises(TypeError, match="vmap"):
        torch.vmap(module)(keys[None])
    for freed in [keys.clone(), keys.clone()[1:]]:
        freed.untyped_storage().resize_(0)
        with pytest.raises(ValueError, match="freed"):
            module.table.find(freed)


def test_like_modules_share_one_compilation(device):
    torch.compiler.reset()
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(lambda module, keys: module(keys) + 1, backend=counter, fullgraph=True)
    tables = [torch.randn(100 + index, 8) for index in range(12)]
    modules = [cached(CachedEmbedding, rows, device) for rows in tables]
    keys = torch.arange(50, device=device)
    for _ in range(2):
        for rows, module in zip(tables, modules, strict=True):
            assert torch.equal(compiled(module, keys).cpu(), rows[:50] + 1)
            rows.add_(1)
    assert counter.frame_count == 1


def test_one_compilation_serves_bags_of_any_size(weights, device):
    bag, counter = (
        cached(CachedEmbeddingBag, weights, device),
        CompileCounterWithBackend("aot_eager"),
    )
    compiled = torch.compile(bag, backend=counter, fullgraph=True, dynamic=True)
    for size in (10, 11, 12):
        arguments = torch.arange(size, device=device), torch.tensor([0, 3, 5], device=device)
        assert torch.equal(compiled(*arguments), bag(*arguments))
    assert counter.frame_count == 1


@pytest.mark.gpu
def test_the_compilers_cuda_graphs_see_each_module_and_each_write():
    compiled = torch.compile(
        lambda module, keys: module(keys + 1) * 2, mode="reduce-overhead", fullgraph=True
    )
    tables = [torch.randn(100, 8) for _ in range(3)]
    modules = [cached(CachedEmbedding, rows, "cuda") for rows in tables]
    keys = torch.arange(50, device="cuda")
    for _ in range(4):
        for rows, module in zip(tables, modules, strict=True):
            assert torch.equal(compiled(module, keys).cpu(), rows[1:51] * 2)
            rows.add_(1)


def test_compiled_code_may_read_the_weight(weights, device):
    module = cached(CachedEmbedding, weights, device)
    tied = torch.compile(
        lambda keys: module(keys) @ module.weight.T, backend="aot_eager", fullgraph=True
    )
    torch.testing.assert_close(tied(torch.arange(5)), weights[:5] @ weights.T)


def test_fx_takes_a_module_as_a_leaf(weights, device):
    module = cached(Scaled, weights, device).to(device)
    module.register_forward_hook(lambda module, arguments, rows: rows + 1)
    model = nn.Sequential(module, nn.ReLU())
    traced = torch.fx.symbolic_trace(model)
    assert [node.target for node in traced.graph.nodes if node.op == "call_module"] == ["0", "1"]
    keys = torch.arange(50, device=device)
    assert torch.equal(traced(keys), model(keys))
    assert torch.equal(make_fx(model)(keys)(keys + 1), model(keys + 1))


def through_torch_save(value):
    torch.save(value, buffer := io.BytesIO())
    return torch.load(io.BytesIO(buffer.getvalue()), weights_only=False)


COPIES = [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value)), through_torch_save]


@pytest.mark.parametrize("duplicate", COPIES, ids=["deepcopy", "pickle", "torch.save"])
@pytest.mark.parametrize("source", ["tensor", "array", "file"])
def test_a_copy_has_its_own_weights_and_a_cold_cache(weights, device, tmp_path, duplicate, source):
    np.save(tmp_path / "rows.npy", weights.numpy())
    given = {"tensor": weights, "array": weights.numpy(), "file": tmp_path / "rows.npy"}[source]
    ids = torch.arange(1000) * 3
    options = {"writable": True, "sparse_ids": {"user": ids}, "mode": "sum", "padding_idx": 3}
    module = cached(CachedEmbeddingBagCollection, {"user": given}, device, **options).half()
    module.table.set_heuristic("always")
    module.update("user", ids[:1], torch.ones(1, 16))
    keys = ids.view(1, -1, 4)
    expected = module(keys).clone()
    twin = duplicate(module)
    assert twin.table.config == module.table.config
    assert (twin.table.engine, twin.table.stats()["resident_rows"]) == (module.table.engine, 0)
    assert torch.equal(twin(keys), expected)
    twin.update("user", ids[:4], torch.zeros(4, 16))
    twin.flush()
    assert not twin(keys)[0, 0].any()
    assert torch.equal(module(keys), expected)
    assert np.load(tmp_path / "rows.npy")[2].any()


@pytest.mark.parametrize("duplicate", COPIES, ids=["deepcopy", "pickle", "torch.save"])
def test_a_copy_keeps_tied_weights_tied(device, tmp_path, duplicate):
    head = nn.Linear(16, 1000)
    module, head = duplicate(nn.Sequential(cached(CachedEmbedding, head.weight, device), head))
    module(torch.arange(50))
    nn.init.ones_(head.weight)
    assert (module(torch.arange(50)) == 1).all()

    np.save(tmp_path / "rows.npy", np.ones((100, 4), np.float32))
    mapped = duplicate(cached(CachedEmbedding, tmp_path / "rows.npy", device))
    assert (mapped(torch.arange(50)) == 1).all()
    table = duplicate(hotrow.Table(tmp_path / "rows.npy", capacity=16))
    assert (table.find(np.arange(50)) == 1).all()


def test_an_exported_program_finds_its_own_table_or_none(device, tmp_path):
    tables = [torch.ones(100, 8), torch.ones(100, 8)]
    tables[1][77] = 2
    modules = [cached(CachedEmbedding, rows, device) for rows in tables]
    keys = torch.tensor([77], device=device)
    program = torch.export.export(nn.Sequential(modules[1]), (keys,), strict=False)
    assert (program.module()(keys) == 2).all()
    torch.export.save(program, tmp_path / "model.pt2")
    script = """
import sys, pytest, torch
from hotrow.torch import CachedEmbedding
device = sys.argv[2]
program, keys = torch.export.load(sys.argv[1]).module(), torch.tensor([77], device=device)
rows = torch.ones(100, 8)
others = [CachedEmbedding(rows.clone(), capacity=16, device=device) for _ in range(2)]
with pytest.raises(RuntimeError, match="exported with"):
    program(keys)
rows[77] = 2
own = CachedEmbedding(rows, capacity=16, device=device)
assert (program(keys) == 2).all()
rows.add_(1)
assert (program(keys) == 3).all()
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "model.pt2", device], check=True)


@pytest.mark.parametrize(
    ("rows", "size", "capacity"),
    [
        (1000, {"capacity": "10%"}, 112),
        (20, {"capacity": "100%"}, 32),
        (20, {"cache_size": "100%"}, 32),
        (3, {"cache_size": "10%"}, 16),
        (1000, {"cache_size": None, "capacity": "0.5k"}, 496),
    ],
)
def test_a_share_of_any_table_is_a_size(weights, device, rows, size, capacity):
    module = CachedEmbedding(weights[:rows], device=device, **size)
    assert module.table.stats()["capacity"] == capacity
    assert torch.equal(module(torch.arange(rows)), weights[:rows])


def test_without_a_size_the_error_says_what_to_give(weights):
    with pytest.raises(ValueError, match=r'give cache_size .*"10%".* or capacity'):
        CachedEmbedding(weights)


@pytest.mark.parametrize("name", ["bfloat16", torch.bfloat16])
def test_a_dtype_may_have_pytorchs_name(weights, device, name):
    keys, expected = torch.arange(5), weights[:5].bfloat16()
    assert torch.equal(cached(CachedEmbedding, weights, device, dtype=name)(keys), expected)
    module = cached(CachedEmbedding, weights.bfloat16(), device, value_dtype=name)
    assert torch.equal(module.table.pool(keys, mode="concatenate", dtype=name), expected)


def test_a_bad_key_is_blamed_on_its_own_call_and_table(weights, device):
    tables = {"user": weights, "item": weights[:50].clone()}
    collection = cached(CachedEmbeddingBagCollection, tables, device)
    with pytest.raises(hotrow.DataError, match=r"key 60 .*table 'item'") as raised:
        collection({"user": torch.tensor([[60]]), "item": torch.tensor([[1, 60]])})
    assert "earlier" not in str(raised.value)
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.table, error.value, error.position) == ("item", 60, 2)
