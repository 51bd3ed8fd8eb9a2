import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import hotrow
from hotrow.torch import CachedEmbedding, CachedEmbeddingBag

pytestmark = pytest.mark.gpu

#: Long enough for a call that ignored its stream to overtake.
DELAY_CYCLES = 50_000_000


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.mark.parametrize("place", [torch.Tensor.cpu, torch.Tensor.pin_memory, torch.Tensor.cuda])
def test_calls_are_enqueued_on_the_current_stream(weights, place):
    table = hotrow.Table(place(weights), capacity=64)
    for stream in [torch.cuda.Stream(), torch.cuda.Stream()]:
        with torch.cuda.stream(stream):
            keys = torch.zeros(100, dtype=torch.int64, device="cuda")
            table.find(keys)
            torch.cuda._sleep(DELAY_CYCLES)
            keys += 7
            assert torch.equal(table.find(keys).cpu(), weights[7].expand(100, 16))


def test_cupy_arrays_on_streams_that_are_destroyed(weights, cupy):
    rows = weights.numpy().copy()
    table = hotrow.Table(cupy.asarray(rows), capacity=64, writable=True)
    for step in range(50):
        with cupy.cuda.Stream(non_blocking=True):
            keys = cupy.arange(step, step + 10)
            table.accumulate(keys, cupy.ones((10, 16), "float32"))
            rows[step : step + 10] += 1
            found = table.find(keys)
            assert isinstance(found, cupy.ndarray)
            np.testing.assert_array_equal(found.get(), rows[step : step + 10])
    gc.collect()
    table.wait()
    np.testing.assert_allclose(table.pool(cupy.arange(4)).get(), rows[:4].sum(0), rtol=1e-6)


def test_a_cpu_table_refuses_gpu_arrays(weights):
    with pytest.raises(ValueError, match="keys is in device memory"):
        hotrow.Table(weights, capacity=64, engine="cpu").find(torch.arange(3, device="cuda"))


@pytest.mark.parametrize("size", [4, 4096, 2**20 + 4])
def test_a_graph_learns_and_sees_updates(weights, size):
    embedding = CachedEmbedding(weights, capacity=1024, writable=True)
    bag = CachedEmbeddingBag(weights.clone(), capacity=1024, mode="sum")
    input = torch.randint(1000, (size,), device="cuda")
    offsets = torch.arange(0, size, 4, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        few, rows, sums = embedding(input[:2]), embedding(input), bag(input, offsets)
    graph.replay()
    torch.testing.assert_close(sums, weights.cuda()[input].view(-1, 4, 16).sum(1))
    embedding.update(input[:1], torch.ones(1, 16, device="cuda"))
    graph.replay()
    assert (few[0] == 1).all()
    assert torch.equal(rows, embedding.weight.cuda()[input])
    assert bag.table.stats()["hits"] == size

    input[1] = 1000
    graph.replay()
    torch.cuda.synchronize()
    with pytest.raises(IndexError, match="key 1000"):
        embedding.table.wait()


def test_graphs_and_plain_calls_run_side_by_side(weights):
    module = CachedEmbedding(weights, capacity=64)
    inputs = [torch.randint(1000, (2000,), device="cuda") for _ in range(3)]
    streams = [torch.cuda.Stream() for _ in inputs]
    for _ in range(3):  # Later rounds take over the scratch memory of graphs that are gone.
        graphs, outputs = [torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()], []
        for graph, input in zip(graphs, inputs, strict=False):
            with torch.cuda.graph(graph):
                outputs.append(module(input))
        for _ in range(200):
            for graph, stream in zip(graphs, streams, strict=False):
                with torch.cuda.stream(stream):
                    graph.replay()
            with torch.cuda.stream(streams[2]):
                plain = module(inputs[2])
        torch.cuda.synchronize()
        for input, output in zip(inputs, [*outputs, plain], strict=True):
            assert torch.equal(output.cpu(), weights[input.cpu()])
    assert module.table.stats()["batches"] == 3 * 3 * 200


@pytest.mark.parametrize("warm_up", [False, True])
def test_waiting_does_not_ruin_a_capture(weights, warm_up):
    module = CachedEmbedding(weights, capacity=64)
    keys, stream = torch.arange(100, device="cuda"), torch.cuda.Stream()
    module(keys)
    if warm_up:
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            module(keys)
    torch.cuda.synchronize()
    weights.add_(1)
    graph = torch.cuda.CUDAGraph()
    with ThreadPoolExecutor(1) as other, torch.cuda.graph(graph, stream=stream):
        rows = module(keys).to(module.weight.dtype)
        other.submit(module.table.wait).result()
        rows = rows + module(keys)
    graph.replay()
    assert torch.equal(rows.cpu(), 2 * weights[:100])

    weights.add_(1)
    module.table.refresh()
    with pytest.raises(RuntimeError, match="CUDA graph"):
        weights.share_memory_()
    graph.replay()
    assert torch.equal(rows.cpu(), 2 * weights[:100])


def test_a_write_on_the_current_stream_comes_before_the_lookup(weights):
    on_gpu = weights.cuda()
    module = CachedEmbedding(on_gpu, capacity=64)
    keys = torch.arange(32, device="cuda")
    module(keys)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(DELAY_CYCLES)
        on_gpu.add_(1)
        assert torch.equal(module(keys).cpu(), weights[:32] + 1)


def test_a_replays_bad_index_is_raised_by_wait_alone(weights):
    module, stream = CachedEmbedding(weights, capacity=64), torch.cuda.Stream()
    bad, good = torch.tensor([1000], device="cuda"), torch.tensor([7], device="cuda")
    first, second = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(first, stream=stream):
        module(bad)
    first.replay()
    with torch.cuda.graph(second, stream=stream):
        rows = module(good)
    with torch.cuda.stream(stream):
        second.replay()
        assert torch.equal(module(good), rows)
    with pytest.raises(IndexError, match="key 1000"):
        module.table.wait()
    module.table.wait()


def test_scratch_memory_follows_use():
    weights, streams = torch.randn(8192, 2048), [torch.cuda.Stream() for _ in range(4)]
    keys = torch.randint(len(weights), (64,), device="cuda")

    def taken_outside_pytorch():
        torch.cuda.synchronize()
        return -torch.cuda.mem_get_info()[0] - torch.cuda.memory_reserved()

    def beyond_the_cache(**options):
        gc.collect()
        before = taken_outside_pytorch()
        module = CachedEmbedding(weights, cache_size="51MiB", **options)
        graphs, outputs = [torch.cuda.CUDAGraph() for _ in range(8)], []
        for size, graph in enumerate(graphs, 1):
            with torch.cuda.graph(graph):
                outputs.append(module(keys[:size]))
            graph.replay()
        for stream in streams:
            with torch.cuda.stream(stream):
                outputs.append(module(keys))
        taken = taken_outside_pytorch() - before
        for output in outputs:
            assert torch.equal(output.cpu(), weights[keys[: len(output)].cpu()])
        return taken / 2**20 - 51

    assert beyond_the_cache(max_batch=8192) > 64  # This also loads the kernels.
    assert beyond_the_cache() < 64


@pytest.mark.parametrize("in_file", [False, True])
def test_an_old_table_can_be_dropped_in_a_capture(weights, tmp_path, in_file):
    np.save(tmp_path / "old.npy", weights.numpy())
    old = CachedEmbedding(tmp_path / "old.npy" if in_file else weights.clone(), capacity=64)
    new = CachedEmbedding(weights, capacity=64)
    keys = torch.randint(1000, (8192,), device="cuda")
    old(keys)
    tickets, gone = [old.start(keys), old.start(keys)], weakref.ref(old.table)
    tickets[0].wait()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        rows = new(keys)
        del old, tickets
        gc.collect()
        rows = rows + new(keys)
    assert gone() is None
    graph.replay()
    assert torch.equal(rows.cpu(), 2 * weights[keys.cpu()])


@pytest.mark.parametrize("ahead", [False, True])
def test_a_large_lookup_finishes_beside_a_resident_kernel(ahead):
    weights = torch.randn(500_000, 32)
    module, other = CachedEmbedding(weights, cache_size="10%"), torch.cuda.Stream()
    look_up = (lambda keys: module.start(keys).wait()) if ahead else module
    batches = torch.randint(len(weights), (2, 262_144), device="cuda")
    look_up(batches[0])
    torch.cuda.synchronize()
    with torch.cuda.stream(other):
        torch.cuda._sleep(40 * DELAY_CYCLES)
    rows = look_up(batches[1])
    torch.cuda.current_stream().synchronize()
    assert not other.query()
    assert torch.equal(rows.cpu(), weights[batches[1].cpu()])


@pytest.mark.parametrize("size", [100, 8192])
def test_a_ticket_is_started_on_one_stream_and_used_on_others(weights, size):
    module = CachedEmbedding(weights, capacity=64)
    first, second, third = (torch.cuda.Stream() for _ in range(3))
    for _ in range(2):  # The first round loads kernels, which may wait for all streams.
        with torch.cuda.stream(first):
            torch.cuda._sleep(DELAY_CYCLES)
            ticket = module.start(torch.full((size,), 7, device="cuda"))
        with torch.cuda.stream(second):
            rows = ticket.wait()
        with torch.cuda.stream(third):
            assert torch.equal(ticket.wait().cpu(), weights[7].expand(size, 16))

        with torch.cuda.stream(first):
            ticket = module.start(torch.full((size,), 8, device="cuda"))
        with torch.cuda.stream(second):
            torch.cuda._sleep(DELAY_CYCLES)
            rows = ticket.wait()
        del ticket
        with torch.cuda.stream(first):
            reused = [torch.full((size,), 9, device="cuda") for _ in range(8)]
        torch.cuda.synchronize()
        assert torch.equal(rows.cpu(), weights[8].expand(size, 16))
        del reused


def test_tickets_of_cupy_arrays_on_streams_that_are_destroyed(weights, cupy):
    table = hotrow.Table(weights, capacity=64)
    for step in range(10):
        with cupy.cuda.Stream(non_blocking=True):
            ticket = table.start_find(cupy.arange(step, step + 8192) % 1000)
        with cupy.cuda.Stream(non_blocking=True):
            found = ticket.wait().get()
        ticket.check()
        np.testing.assert_array_equal(found, weights[torch.arange(step, step + 8192) % 1000])


@pytest.mark.parametrize("size", [64, 8192])
def test_tickets_in_a_graph(weights, size):
    module = CachedEmbedding(weights, capacity=64, writable=True)
    keys, graph = torch.randint(1000, (8, size), device="cuda"), torch.cuda.CUDAGraph()
    first_keys, early = keys[0].cpu(), module.start(keys[0])
    with torch.cuda.graph(graph):
        tickets = [module.start(batch) for batch in keys]
        module.start(keys[1])
        rows, early_rows = torch.stack([ticket.wait() for ticket in tickets]), early.wait()
    del early
    for step in range(3):
        keys.random_(1000)
        module.update(keys[0, :9], torch.full((9, 16), float(step), device="cuda"))
        graph.replay()
        torch.cuda.synchronize()
        assert torch.equal(rows.cpu(), weights[keys.cpu()])
        assert torch.equal(early_rows.cpu(), weights[first_keys])

    keys[3, 5] = 1000
    graph.replay()
    torch.cuda.synchronize()
    module.table.wait()
    tickets[2].check()
    with pytest.raises(IndexError, match="key 1000 at position 5"):
        tickets[3].check()


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
@pytest.mark.parametrize(("home", "current"), [(1, 0), (0, 1)])
def test_weights_on_a_gpu_that_is_not_the_current_one(weights, home, current):
    keys, rows = torch.arange(32, device=f"cuda:{home}"), weights.to(f"cuda:{home}")
    with torch.cuda.device(current):
        module = CachedEmbedding(rows, capacity=64)
        assert torch.equal(module(keys), rows[:32])
        rows.add_(1)
        assert torch.equal(module(keys), rows[:32])
        assert torch.cuda.current_device() == current
