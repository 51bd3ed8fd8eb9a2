import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support import cached, in_child
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing import assert_close

import hotrow
from hotrow.torch import CachedEmbedding, CachedEmbeddingBag, CachedEmbeddingBagCollection

#: The gpu engine fetches ahead only for a batch of some thousand keys.
LARGE = 4096
COUNTERS = ("batches", "hits", "misses", "resident_rows")


def draw(*shape, device="cpu"):
    return torch.randint(1000, shape, device=device)


def counters(table):
    table.wait()
    return [table.stats()[name] for name in COUNTERS], table.keys().tolist()


def same(first, second):
    assert_close(first, second, rtol=0, atol=0)


@pytest.mark.parametrize("engine", ["cpu", "reference", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_each_of_many_tickets_is_a_plain_lookup_at_its_wait(weights, engine):
    ahead, plain = (
        hotrow.Table(weights.numpy().copy(), capacity=128, writable=True, engine=engine)
        for _ in range(2)
    )
    batches = [draw(LARGE).numpy() for _ in range(12)]
    pooling = {"offsets": np.array([0, 5, 5, LARGE]), "weights": np.ones(LARGE, np.float32)}
    tickets = [
        ahead.start_pool(keys, **pooling) if index % 2 else ahead.start_find(keys)
        for index, keys in enumerate(batches)
    ]
    for index in torch.randperm(12)[:10].tolist():
        keys = batches[index]
        for table in (ahead, plain):
            table.accumulate(keys[:50], np.ones((50, 16), np.float32))
        expected = plain.pool(keys, **pooling) if index % 2 else plain.find(keys)
        same(tickets[index].wait(), expected)
        tickets[index].check()
    del tickets
    assert counters(ahead) == counters(plain)


def test_a_ticket_fills_out_and_hits():
    table = hotrow.Table(capacity=64, row_size_in_bytes=4)
    out, hits = np.zeros((2, 4), np.uint8), np.zeros(1, np.int64)
    with pytest.raises(ValueError, match="hits is required"):
        table.start_find(np.array([3, 4]))
    with pytest.raises(ValueError, match="needs a backing table"):
        table.start_pool(np.array([3, 4]))
    ticket = table.start_find(np.array([3, 4]), out=out, hits=hits)
    table.insert(np.array([4]), np.full((1, 4), 7, np.uint8))
    assert ticket.wait() is out
    assert (out[:, 0].tolist(), hits[0]) == ([0, 7], 0b10)


def test_start_takes_the_arguments_of_forward(weights, device):
    keys, factors = draw(LARGE, device=device), torch.rand(LARGE, device=device)
    offsets = torch.tensor([0, 7, 7, 300], device=device)
    bag = cached(CachedEmbeddingBag, weights, device, mode="sum", padding_idx=2)
    tables = {"user": weights, "item": weights + 1}
    collection = cached(CachedEmbeddingBagCollection, tables, device, mode="sum")
    for module, *arguments in [
        (cached(CachedEmbedding, weights, device), keys.view(64, -1).t()),
        (cached(CachedEmbedding, weights, device).half(), keys.int()),
        (cached(CachedEmbedding, weights, device), keys[:0]),
        (cached(CachedEmbedding, weights, device), keys[0]),
        (bag, keys.view(-1, 4)),
        (bag, keys.view(-1, 4), None, factors.view(-1, 4)),
        (bag, keys, offsets, factors),
        (collection, keys.view(2, -1, 4)),
        (collection, keys, offsets, None, [7, LARGE - 7]),
        (collection, {"item": keys, "user": keys.view(-1, 8)}, {"item": offsets}),
        (collection, {}),
    ]:
        ticket = module.start(*arguments)
        assert isinstance(ticket, hotrow.Ticket)
        same(ticket.wait(), module(*arguments))
        ticket.check()


def test_arguments_may_be_reused_at_once(weights, device):
    bag = cached(CachedEmbeddingBag, weights, device, mode="sum", include_last_offset=True)
    keys, factors = draw(LARGE, device=device), torch.rand(LARGE, device=device)
    offsets = torch.tensor([0, 9, LARGE], device=device)
    expected = bag(keys, offsets, factors)
    tickets = [
        bag.start(keys, offsets, factors),
        bag.table.start_pool(keys, offsets, weights=factors),
    ]
    for tensor in (keys, offsets, factors):
        tensor.zero_().resize_(1 << 16)
    for ticket in tickets:
        same(ticket.wait(), expected)


@pytest.fixture(params=["module", "table"])
def lookup(request, weights, device):
    """A function that starts tickets, and their table."""
    module = cached(CachedEmbedding, weights, device)
    return module.start if request.param == "module" else module.table.start_find, module.table


def test_a_second_wait_returns_the_first_ones_output(lookup, device):
    start, table = lookup
    ticket = start(draw(LARGE, device=device))
    ticket.check()
    assert ticket.wait() is ticket.wait()
    assert table.stats()["batches"] == 1


@pytest.mark.parametrize("size", [8, LARGE])
def test_a_bad_key_belongs_to_its_own_ticket(lookup, weights, device, size):
    start, table = lookup
    good, bad = draw(size, device=device), draw(size, device=device)
    bad[5] = 1000
    start(bad)
    first, second = start(bad), start(good)
    assert not first.wait()[5].any()
    same(second.wait().cpu(), weights[good.cpu()])
    second.check()
    table.find(good)
    table.wait()
    for _ in range(2):
        with pytest.raises(hotrow.DataError, match="key 1000 at position 5"):
            first.check()
        table.close()
    second.check()


def test_wait_sees_what_happened_to_the_weights(lookup, weights, device):
    start, table = lookup
    keys = draw(LARGE, device=device)
    written, moved, replaced, closed = (start(keys) for _ in range(4))
    torch.get_device_module(device).synchronize()
    weights.add_(1)
    same(written.wait().cpu(), weights[keys.cpu()])
    weights.share_memory_().add_(1)
    same(moved.wait().cpu(), weights[keys.cpu()])
    weights.data = torch.randn(1000, 16)
    same(replaced.wait().cpu(), weights[keys.cpu()])
    written.check()
    table.close()
    with pytest.raises(ValueError, match="closed"):
        closed.wait()


def test_a_ticket_keeps_its_table_and_no_longer(weights, device):
    module = cached(CachedEmbedding, weights, device)
    table, keys = weakref.ref(module.table), draw(LARGE, device=device)
    ticket = module.start(keys)
    del module
    gc.collect()
    same(ticket.wait().cpu(), weights[keys.cpu()])
    del ticket
    assert table() is None


def test_bad_arguments_are_refused_at_the_start(weights, device):
    bag = cached(CachedEmbeddingBag, weights, device, mode="sum")
    table, keys = bag.table, draw(4, 2, device=device)
    rows = torch.empty(4, 16, device=device)
    for error, text, start in [
        (TypeError, "keys must be a PyTorch", lambda: table.start_find([1])),
        (TypeError, "keys must be a PyTorch", lambda: table.start_find(None)),
        (TypeError, "int32 or int64", lambda: bag.start(keys.float())),
        (TypeError, "dense", lambda: table.start_find(keys.to_sparse())),
        (ValueError, "keys_per_table", lambda: table.start_find(keys, keys_per_table=[1, 7])),
        (ValueError, "out has 4 rows", lambda: table.start_find(keys, out=rows)),
        (ValueError, "out has the shape", lambda: table.start_find(keys, out=rows.view(8, 8))),
        (ValueError, "out has the shape", lambda: table.start_pool(keys, out=rows[:, :8])),
        (TypeError, "out must be", lambda: table.start_pool(keys, out=rows.double())),
        (ValueError, "hits has 0 words", lambda: table.start_find(keys, hits=keys[0, :0])),
        (ValueError, "mode must be", lambda: table.start_pool(keys, mode="max")),
        (ValueError, "weights has 16", lambda: table.start_pool(keys, weights=rows[0])),
        (TypeError, "offsets must be", lambda: table.start_pool(keys[0], rows[0])),
        (TypeError, "dtype must be", lambda: table.start_pool(keys, dtype="float64")),
        (ValueError, "must be 2-D", lambda: bag.start(keys[0])),
        (TypeError, "dtype must be", lambda: bag.double().start(keys)),
    ]:
        with pytest.raises(error, match=text):
            start()


def test_tickets_pass_between_threads_while_the_weights_move(weights, device):
    module, keys = cached(CachedEmbedding, weights, device), draw(LARGE, device=device)
    expected = weights[keys.cpu()]
    with ThreadPoolExecutor(3) as pool:
        results = []
        for step in range(40):
            ticket = module.start(keys)
            results.append(pool.submit(lambda ticket=ticket: (ticket.wait(), ticket.check())[0]))
            if step % 10 == 5:
                weights.data = weights.clone()
    for result in results:
        same(result.result().cpu(), expected)


def test_a_forked_child_can_wait_for_its_parents_ticket(weights):
    ticket = cached(CachedEmbedding, weights).start(torch.arange(9))
    in_child(lambda: same(ticket.wait(), weights[:9]))
    same(ticket.wait(), weights[:9])


COMPILERS = [
    ("cpu", {"backend": "inductor"}),
    ("cpu", {"backend": "aot_eager", "dynamic": True}),
    pytest.param("cuda", {"mode": "reduce-overhead"}, marks=pytest.mark.gpu),
]


@pytest.mark.parametrize(("device", "options"), COMPILERS)
def test_start_wait_and_check_in_one_compiled_function(weights, device, options):
    bag = cached(CachedEmbeddingBag, weights, device, mode="sum")
    collection = cached(CachedEmbeddingBagCollection, {"user": weights.clone()}, device)

    def step(keys, offsets, factors):
        first, second = bag.start(keys, offsets, factors), collection.start({"user": keys[None]})
        bag.start(keys[None])
        outputs = second.wait()["user"], first.wait(), first.wait()
        first.check()
        return outputs

    compiled = torch.compile(step, fullgraph=True, **options)
    offsets, factors = torch.tensor([0, 9], device=device), torch.rand(LARGE, device=device)
    for _ in range(3):
        keys = draw(LARGE, device=device)
        same(compiled(keys, offsets, factors), step(keys, offsets, factors))
    assert counters(bag.table)[0][0] == 6
    keys[3] = 1000
    with pytest.raises(IndexError, match="key 1000"):
        compiled(keys, offsets, factors)


@pytest.mark.parametrize(("device", "options"), COMPILERS)
def test_a_ticket_passes_from_one_compiled_call_to_the_next(weights, device, options):
    module = cached(CachedEmbedding, weights, device)

    @torch.compile(fullgraph=True, **options)
    def step(ticket, next_keys):
        following = module.start(next_keys)
        return ticket.wait(), following

    batches = draw(6, LARGE, device=device)
    batches[3, 1] = -1
    keys = batches[0].clone()
    ticket = module.start(keys)
    for index in range(5):
        rows, following = step(ticket, keys.copy_(batches[index + 1]))
        same(rows[2:].cpu(), weights[batches[index, 2:].cpu()])
        if index == 3:
            with pytest.raises(IndexError, match="key -1"):
                ticket.check()
        else:
            ticket.check()
        ticket = following
    same(ticket.wait().cpu(), weights[batches[5].cpu()])
    assert counters(module.table)[0][0] == 6


def test_a_pipelined_step_compiles_once(weights):
    module, counter = cached(CachedEmbeddingBag, weights), CompileCounterWithBackend("aot_eager")
    step = torch.compile(
        lambda ticket, keys: (module.start(keys), ticket.wait()), backend=counter, fullgraph=True
    )
    ticket = module.start(draw(8, 4))
    for _ in range(4):
        ticket, _ = step(ticket, draw(8, 4))
    assert counter.frame_count == 1
