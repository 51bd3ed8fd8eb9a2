import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support import cached
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

from hotrow.torch import CachedEmbedding, CachedEmbeddingBag, CachedEmbeddingBagCollection

OFFSETS = [0, 0, 7, 7, 300, 301]
PADDING = 2


def draw(shape, device="cpu", rows=1000):
    """Skewed indices, so that there are hits, misses, repeats and padding."""
    return (torch.rand(shape, device=device) ** 4 * rows).long()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64])
def test_embedding_equals_pytorch_bit_for_bit(weights, device, dtype):
    weights[:3, 0] = torch.tensor([float("nan"), -0.0, float("inf")])
    weights = weights.to(dtype)
    module = cached(CachedEmbedding, weights, device, padding_idx=PADDING)
    inputs = [draw(shape, device) for shape in [(500,), (), (3, 0), (4, 5, 6)]]
    for input in [*inputs, inputs[0].int(), inputs[0][::2], inputs[-1].transpose(0, 2)]:
        expected = F.embedding(input, weights.to(device), PADDING)
        assert_close(
            module(input).view(torch.uint8), expected.contiguous().view(torch.uint8), rtol=0, atol=0
        )
    assert module.table.stats()["hits"] > 0


@pytest.mark.parametrize("index", [-1, 1000])
def test_an_index_out_of_range_raises(weights, device, index):
    module = cached(CachedEmbedding, weights, device)
    with pytest.raises(IndexError, match=f"key {index} "):
        module(torch.tensor([index], device=device))
        module.table.wait()


@pytest.mark.parametrize("mode", ["sum", "mean"])
@pytest.mark.parametrize("padding_idx", [None, PADDING, PADDING - 1000])
@pytest.mark.parametrize("include_last_offset", [False, True])
def test_bags_agree_with_pytorch(weights, device, mode, padding_idx, include_last_offset):
    options = {"mode": mode, "padding_idx": padding_idx, "include_last_offset": include_last_offset}
    module = cached(CachedEmbeddingBag, weights, device, **options)
    model = nn.EmbeddingBag.from_pretrained(weights, **options).to(device)
    input = draw(400, device)
    input[300] = PADDING
    offsets = torch.tensor(OFFSETS + [400] * include_last_offset, device=device)
    for arguments in [(input, offsets), (input.int(), offsets.int()), (input.view(20, 20).T, None)]:
        # With a 2-D input the option means nothing, but older PyTorch then drops the last bag.
        model.include_last_offset = include_last_offset and arguments[1] is not None
        assert_close(module(*arguments), model(*arguments), atol=1e-4, rtol=1e-5)
        if mode == "sum":
            factors = torch.randn(arguments[0].shape, device=device)
            assert_close(
                module(*arguments, factors), model(*arguments, factors), atol=1e-4, rtol=1e-5
            )
    model.include_last_offset = include_last_offset
    assert_close(module(input[:0], offsets[:2]), model(input[:0], offsets[:2]))


@pytest.mark.parametrize(("bits", "name"), [(8, "byte"), (4, "4bit")])
def test_prepacked_rows_agree_with_the_quantised_operators(weights, device, bits, name):
    operators = torch.ops.quantized
    packed = getattr(operators, f"embedding_bag_{name}_prepack")(weights)
    input, offsets, factors = draw(400), torch.tensor(OFFSETS), torch.randn(400)
    bag = cached(CachedEmbeddingBag, packed, device, bits=bits, mode="sum")
    pool = getattr(operators, f"embedding_bag_{name}_rowwise_offsets")
    assert_close(
        bag(input.to(device), offsets.to(device), factors.to(device)).cpu(),
        pool(packed, input, offsets, per_sample_weights=factors),
        atol=1e-4,
        rtol=1e-5,
    )
    rows = cached(CachedEmbedding, packed, device, bits=bits)(input.to(device))
    assert_close(rows.cpu(), getattr(operators, f"embedding_bag_{name}_unpack")(packed)[input])


def test_indices_on_the_cpu_give_rows_there(weights, device):
    input = draw(300)
    rows = cached(CachedEmbedding, weights, device)(input)
    assert torch.equal(rows, weights[input])
    assert rows.is_pinned() == (device == "cuda")


def test_casting_a_model_changes_the_output_and_not_the_weights(weights, device):
    model = nn.Sequential(cached(CachedEmbedding, weights, device)).to(device).half()
    input = draw(50, device)
    assert torch.equal(model(input).cpu(), weights.half()[input.cpu()])
    assert model[0].weight.data_ptr() == weights.data_ptr()


def test_a_parameter_may_be_replaced_after_it_was_borrowed(weights):
    original = nn.Embedding.from_pretrained(weights.clone(), freeze=False)
    module = cached(CachedEmbedding, original.weight)
    original.half()
    assert torch.equal(module(torch.arange(1000)), weights)


def test_updates_reach_cache_weights_and_state_dict(weights, device):
    module = cached(CachedEmbeddingBag, weights, device, writable=True, padding_idx=PADDING)
    indices = torch.tensor([PADDING, 5], device=device)
    module(indices[None])
    module.update(indices, torch.ones(2, 16, device=device))
    module.accumulate(indices[1:], torch.ones(1, 16, device=device))
    assert (module(indices[None]) == 2).all()
    assert module.state_dict()["weight"].data_ptr() == weights.data_ptr()
    assert weights[[PADDING, 5], 0].tolist() == [1, 2]


def test_state_dicts_are_pytorchs(weights, device, tmp_path):
    ours = nn.Sequential(cached(CachedEmbedding, weights, device, writable=True))
    theirs = nn.Sequential(nn.Embedding(1000, 16)).to(device)
    input = draw(100, device)
    ours(input)
    ours.load_state_dict(theirs.state_dict())
    assert torch.equal(ours(input), theirs(input))
    with pytest.raises(RuntimeError, match=r"(?s)Unexpected.*0\.bias.*does not fit"):
        ours.load_state_dict({"0.weight": torch.zeros(3, 16), "0.bias": torch.zeros(1)})

    np.save(tmp_path / "rows.npy", np.ones((1000, 16), np.float32))
    mapped = nn.Sequential(cached(CachedEmbedding, tmp_path / "rows.npy", device))
    with pytest.raises(RuntimeError, match="writable=True"):
        mapped.load_state_dict(theirs.state_dict())
    theirs.load_state_dict(mapped.state_dict())
    mapped.load_state_dict(theirs.state_dict())
    assert torch.equal(mapped(input), theirs(input))


def bag_of(weights, **options):
    return cached(CachedEmbeddingBag, weights, **options)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda w: bag_of(w, mode="max"), NotImplementedError, "mode='max'"),
        (lambda w: bag_of(w, freeze=False), NotImplementedError, "freeze=False.*gradients"),
        (lambda w: bag_of(w, max_norm=1.0), NotImplementedError, "max_norm"),
        (lambda w: bag_of(w).requires_grad_(), NotImplementedError, "gradients"),
        (lambda w: bag_of(w)(draw((2, 16)), None, w[:2]), NotImplementedError, "mode='sum'"),
        (
            lambda w: bag_of(w, mode="sum")(draw((2, 16)), None, w[:2].requires_grad_()),
            NotImplementedError,
            "gradients",
        ),
        (lambda w: bag_of(w, padding_idx=1000), ValueError, "padding_idx"),
        (lambda w: bag_of(w.to(torch.uint8)), TypeError, "bits=8"),
        (lambda w: bag_of(w)(draw(4)), ValueError, "2-D"),
        (lambda w: bag_of(w)(draw(4), torch.tensor([1, 2])), IndexError, "broken"),
        (lambda w: bag_of(w).update(draw(1), w[:1]), ValueError, "read-only"),
    ],
)
def test_what_is_not_supported_is_named(weights, call, error, message):
    with pytest.raises(error, match=message):
        call(weights)


def collection_and_model(device, padding, **options):
    tables = {"user": torch.randn(1000, 16), "item": torch.randn(50, 16), "tag": torch.randn(9, 16)}
    model = nn.ModuleDict(
        {
            name: nn.EmbeddingBag.from_pretrained(rows, padding_idx=padding.get(name), **options)
            for name, rows in tables.items()
        }
    )
    collection = cached(
        CachedEmbeddingBagCollection, tables, device, padding_idx=padding, writable=True, **options
    )
    return collection, model.to(device)


@pytest.mark.parametrize("padding", [{}, {"item": 0, "user": PADDING}])
@pytest.mark.parametrize("include_last_offset", [False, True])
def test_a_collection_agrees_with_separate_bags(device, padding, include_last_offset):
    collection, model = collection_and_model(
        device, padding, mode="sum", include_last_offset=include_last_offset
    )
    assert list(collection.state_dict()) == list(model.state_dict())
    inputs = {"tag": draw((4, 3), device, 9), "user": draw(400, device)}
    offsets = {"user": torch.tensor(OFFSETS + [400] * include_last_offset, device=device)}
    factors = {"user": torch.randn(400, device=device)}
    model["tag"].include_last_offset = False  # Older PyTorch would drop a 2-D input's last bag.
    expected = {n: model[n](inputs[n], offsets.get(n), factors.get(n)) for n in inputs}
    assert_close(collection(inputs, offsets, factors), expected, atol=1e-4, rtol=1e-5)

    for bag in model.values():
        bag.include_last_offset = False
    packed = draw((3, 5, 4), device, 9)
    expected = torch.stack([bag(keys) for bag, keys in zip(model.values(), packed, strict=True)])
    assert_close(collection(packed), expected)
    starts = torch.arange(0, 60 + include_last_offset, 4, device=device)
    assert_close(collection(packed.flatten(), starts, None, [20] * 3), expected.flatten(0, 1))
    collection.table.wait()
    assert collection.table.stats()["batches"] == 3

    collection.update("tag", torch.arange(9, device=device), torch.zeros(9, 16, device=device))
    assert not collection(packed)[2].any()
    assert_close(collection(packed)[:2], expected[:2])


def test_a_collection_reports_offsets_that_skip_keys():
    collection, _ = collection_and_model("cpu", {})
    inputs = {"user": draw((2, 2)), "item": draw(4, rows=50)}
    with pytest.raises(IndexError, match="broken"):
        collection(inputs, {"item": torch.tensor([1, 2])})


@pytest.mark.parametrize(
    ("device", "options"),
    [
        ("cpu", {"backend": "aot_eager", "dynamic": True}),
        pytest.param("cuda", {"mode": "reduce-overhead"}, marks=pytest.mark.gpu),
    ],
)
def test_compiled_as_one_graph(weights, device, options):
    embedding = cached(CachedEmbedding, weights, device, writable=True)
    bag = cached(CachedEmbeddingBag, weights.clone(), device, padding_idx=PADDING)
    collection, _ = collection_and_model(device, {"item": 0})

    def model(input, offsets):
        by_name = collection({"user": input, "item": input.view(-1, 4) % 50}, {"user": offsets})
        return embedding(input) + 1, bag(input, offsets), by_name["user"], by_name["item"]

    compiled = torch.compile(model, fullgraph=True, **options)
    sizes = [400, 404] if options.get("dynamic") else [400]
    for size, _ in itertools.product(sizes, range(4)):
        arguments = draw(size, device), torch.tensor(OFFSETS, device=device)
        embedding.update(arguments[0][:1], torch.randn(1, 16, device=device))
        assert_close(compiled(*arguments), model(*arguments), rtol=0, atol=0)


def test_the_example_runs(tmp_path):
    example = Path(__file__).parents[2] / "libcache/python/examples/dlrm.py"
    options = ["--rows", "2000", "--batch", "64", "--batches", "20", "--socket", tmp_path / "s"]
    assert "hit rate" in subprocess.check_output([sys.executable, example, *options], text=True)
