"""Times lookups inside a model: beside its kernels, in CUDA graphs, and ahead of their use.

The model is a CUDA graph of chained bf16 products. A ratio is over the same step with PyTorch's
module and the whole table in the device's memory. The cases share one table and one warm cache.
"""

import copy
import functools
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from benchmark import (
    Batch,
    Corner,
    check_first_rows,
    count,
    draw_batch,
    random_memory,
    seconds_of,
    warm_up,
    workload_parser,
)
from hotrow import Ticket
from hotrow.torch import CachedEmbedding, CachedEmbeddingBag

SHORT_MODEL, LONG_MODEL = 12, 40
#: About 0.45 s.
RESIDENT_CYCLES = 900_000_000
MIB = 2**20


class Bench:
    def __init__(self, corner: Corner) -> None:
        self.corner = corner
        self.on_gpu = corner.device == "cuda"
        memory = random_memory(corner.rows * corner.row_bytes)
        self.weights = memory.view(torch.float32).view(corner.rows, -1)
        cache_size = int(corner.cache_share * self.weights.nbytes)
        self.ours = CachedEmbeddingBag(
            self.weights, mode="sum", cache_size=cache_size, device=corner.device
        )
        self.theirs = nn.EmbeddingBag.from_pretrained(self.weights.to(corner.device), mode="sum")
        warm_up(corner, self.ours.table)

    def fresh(self, batches: int) -> list[Batch]:
        return [draw_batch(self.corner, self.corner.batch) for _ in range(batches)]

    def check(self, batch: Batch, found: Tensor) -> None:
        check_first_rows(self.corner, self.weights, batch, found)

    def captured(self, work: Callable[[], Tensor]) -> Callable[[], Tensor]:
        """A function that replays `work`. The CPU has no graphs, and calls it."""
        if not self.on_gpu:
            return work
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            output = work()

        def replay(keeps_inputs_alive: object = work) -> Tensor:
            graph.replay()
            return output

        return replay

    def model(self, products: int) -> Callable[[], Tensor]:
        width, options = self.corner.model_width, {"device": self.corner.device}
        first = torch.randn(8 * width, width, **options).bfloat16()
        matrix = (torch.randn(width, width, **options) / width**0.5).bfloat16()

        def work() -> Tensor:
            return functools.reduce(torch.matmul, [matrix] * products, first)

        work()  # cuBLAS cannot start within a capture.
        return self.captured(work)

    def microseconds(self, step: Callable[..., Any]) -> float:
        batches = self.fresh(self.corner.timed)
        return seconds_of(self.corner, step, batches, True) / len(batches) * 1e6

    def pipelined(
        self, corner: Corner, start: Callable[..., Ticket[Tensor]], model: Callable[[], Any]
    ) -> float:
        """Microseconds for a step that fetches the next batch beside the model."""
        batches = [draw_batch(corner, corner.batch) for _ in range(1 + corner.timed)]
        ticket, rows = start(*batches[0]), torch.empty(0)

        def step(*next_batch: Tensor) -> None:
            nonlocal ticket, rows
            following = start(*next_batch)
            rows = ticket.wait()
            model()
            ticket = following

        seconds = seconds_of(corner, step, batches[1:], True)
        ticket.check()
        check_first_rows(corner, self.weights, batches[-2], rows)
        return float(seconds / corner.timed * 1e6)

    def medians(self, *timers: Callable[[], float]) -> list[float]:
        """They take turns, so that all see the same clocks. The first round is a warm-up."""
        rounds = [[timer() for timer in timers] for _ in range(1 + self.corner.rounds)]
        return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def beside(bench: Bench, products: int, threads: int | None = None) -> str:
    model = bench.model(products)
    bench.ours.table.set_host_threads(threads or "auto")
    ours, theirs = bench.medians(
        lambda: bench.pipelined(bench.corner, bench.ours.start, model),
        lambda: bench.microseconds(lambda keys: (bench.theirs(keys), model())),
    )
    bench.ours.table.set_host_threads("auto")
    return f"{ours:.1f} us a step, {ours / theirs:.3f}x PyTorch's {theirs:.1f}"


def pooled_in_graph(bench: Bench) -> str:
    ((keys,),) = bench.fresh(1)
    replay = bench.captured(lambda: bench.ours(keys))

    def step(batch: Tensor) -> Tensor:
        keys.copy_(batch)
        return replay()

    steps: Sequence[Callable[..., Any]] = [step, bench.ours, bench.theirs]
    inside, outside, theirs = bench.medians(
        *(functools.partial(bench.microseconds, step) for step in steps)
    )
    (batch,) = bench.fresh(1)
    bench.check(batch, step(*batch))
    return f"{inside:.1f} us a replay, {outside:.1f} outside a graph, PyTorch {theirs:.1f}"


def beside_resident_kernel(bench: Bench) -> str:
    def timed(batch: Batch) -> tuple[float, Tensor]:
        start = time.perf_counter()
        rows = bench.ours(*batch)
        bench.ours.table.wait()
        return (time.perf_counter() - start) * 1e6, rows

    first, *batches = bench.fresh(11)
    timed(first)
    if bench.on_gpu:
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(RESIDENT_CYCLES)
    times = []
    for batch in batches:
        microseconds, rows = timed(batch)
        times.append(microseconds)
    bench.check(batches[-1], rows)
    return f"{statistics.median(times):.1f} us a call, the slowest {max(times):.1f}"


def steady_ahead(bench: Bench) -> str:
    plain = copy.copy(bench.corner)
    plain.bag = 0
    (step,) = bench.medians(lambda: bench.pipelined(plain, bench.ours.table.start_find, tuple))
    return f"{plain.batch / step:.1f} M keys/s"


def memory(bench: Bench) -> str:
    """Of a module over 512 MiB of 8 KiB rows, with 8 graphs of up to 8 keys and 4 streams of 64."""

    def taken_outside_pytorch() -> int:
        if not bench.on_gpu:
            return 0
        torch.cuda.synchronize()
        return -torch.cuda.mem_get_info()[0] - torch.cuda.memory_reserved()

    width, device = 2048, torch.get_device_module(bench.corner.device)
    rows = min(bench.weights.numel() // width, 65_536)
    weights = bench.weights.flatten()[: rows * width].view(rows, width)
    keys = torch.randint(rows, (64,), device=bench.corner.device)
    streams = [device.Stream() for _ in range(4)]
    before = taken_outside_pytorch()
    module = CachedEmbedding(weights, cache_size="10%", device=bench.corner.device)
    replays = [bench.captured(functools.partial(module, keys[:size])) for size in range(1, 9)]
    outputs = [replay() for replay in replays]
    for stream in streams:
        with device.stream(stream):
            outputs.append(module(keys))
    taken = taken_outside_pytorch() - before
    for output in outputs:
        torch.testing.assert_close(output.cpu(), weights[keys[: len(output)].cpu()], rtol=0, atol=0)
    cache = module.table.stats()["capacity"] * weights[0].nbytes if bench.on_gpu else 0
    return f"{(taken - cache) / MIB:.1f} MiB of the GPU beyond a cache of {cache / MIB:.1f}"


def idle(bench: Bench) -> str:
    (batch,) = bench.fresh(1)
    replay = bench.captured(lambda: bench.ours(*batch))
    bench.check(batch, replay())
    time.sleep(bench.corner.idle_seconds / 4)  # PyTorch's threads spin for a while.
    start = time.process_time()
    time.sleep(bench.corner.idle_seconds)
    share = (time.process_time() - start) / bench.corner.idle_seconds
    bench.check(batch, replay())
    return f"{share:.2%} of a core while it holds a graph"


CASES: dict[str, Callable[[Bench], str]] = {
    "beside-short": lambda bench: beside(bench, SHORT_MODEL),
    "beside-long": lambda bench: beside(bench, LONG_MODEL),
    "beside-short-4-threads": lambda bench: beside(bench, SHORT_MODEL, threads=4),
    "beside-long-4-threads": lambda bench: beside(bench, LONG_MODEL, threads=4),
    "pooled-in-graph": pooled_in_graph,
    "beside-resident-kernel": beside_resident_kernel,
    "steady-ahead": steady_ahead,
    "memory": memory,
    "idle": idle,
}


def read_corner() -> Corner:
    parser = workload_parser(__doc__)
    add = parser.add_argument
    add("cases", nargs="*", default=list(CASES), help="what to time")
    add("--bag", type=count, default=32, help="keys that a bag sums")
    add("--rounds", type=count, default=5, help="of timed batches; the median is shown")
    add("--model-width", type=count, default=1024, help="of its matrices; it has 8 times the rows")
    add("--idle-seconds", type=float, default=2, help="how long the idle process is watched")
    parser.set_defaults(ragged=False, dtype="float32")
    corner = parser.parse_args()
    if unknown := [name for name in corner.cases if name not in CASES]:
        parser.error(f"there is no case {unknown[0]}; there are {', '.join(CASES)}")
    for name in ("timed", "batch", "warm_batch", "row_bytes", "bag", "rounds", "idle_seconds"):
        if getattr(corner, name) <= 0:
            parser.error(f"{name.replace('_', '-')} must be above 0")
    corner.rows = corner.table_size // corner.row_bytes
    return corner


@torch.inference_mode()
def main() -> None:
    corner = read_corner()
    torch.manual_seed(0)
    start = time.perf_counter()
    bench = Bench(corner)
    for name in corner.cases:
        report = CASES[name](bench)
        print(f"{name}: {report}, rows right (at {time.perf_counter() - start:.1f} s)", flush=True)


if __name__ == "__main__":
    main()
