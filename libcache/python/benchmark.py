"""Times the modules, and PyTorch's own, on the workloads of `hotrow bench`.

A corner is options without their dashes, joined by commas, such as `row-bytes=36,bag=32,ragged`.
It overrides those given for all. The corners share one allocation for their tables.
"""

import argparse
import copy
import math
import mmap
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn
from torch.nn import functional

# The package's sources lie beside this file, and would hide the installed package.
if str(Path(__file__).resolve().parent) in sys.path:
    sys.path.remove(str(Path(__file__).resolve().parent))

import hotrow
from hotrow.torch import CachedEmbedding, CachedEmbeddingBag

Corner: TypeAlias = argparse.Namespace
#: A module's arguments: keys, and the offsets of ragged bags.
Batch: TypeAlias = tuple[Tensor, ...]
Lookup: TypeAlias = Callable[..., Any]

UNITS = {"k": 10**3, "M": 10**6, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
PREPACKED_BITS = {"int8": 8, "int4": 4}
KEYS_DRAWN_AT_ONCE = 1 << 25
CHECKED_ROWS = 1024


def count(text: str) -> int:
    unit = text.lstrip("0123456789")
    if unit and unit not in UNITS:
        raise ValueError(text)
    return int(text.removesuffix(unit)) * UNITS.get(unit, 1)


def share(text: str) -> float:
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def workload_parser(description: str | None) -> argparse.ArgumentParser:
    """With the options that benchmark_model.py has too."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--table-size", type=count, default="32GiB", help="bytes of the table")
    add("--row-bytes", type=count, default=512, help="as stored, with any scale and bias")
    add("--cache-share", type=share, default="10%", help="the cache's bytes over the table's")
    add("--batches", type=count, default=3000, help="batches in all")
    add("--timed", type=count, default=100, help="how many of them, at the end, are timed")
    add("--batch", type=count, default=262_144, help="keys in a timed batch")
    add("--warm-batch", type=count, default=262_144, help="keys in an earlier one")
    add("--key-bits", type=int, choices=[32, 64], default=64, help="of keys and offsets")
    add("--alpha", type=float, default=1.05, help="Zipf's exponent: 0 is uniform, 10 one hot key")
    add("--device", choices=["cuda", "cpu"], default="cuda", help="of the cache")
    return parser


def read_corners() -> dict[str, Corner]:
    parser = workload_parser(__doc__)
    add = parser.add_argument
    add("corners", nargs="*", default=["bag=0", "bag=32"], help="what to time")
    add("--dtype", choices=["float32", "float16", *PREPACKED_BITS], default="float32", help="rows")
    add("--keys-in", choices=["host", "pinned"], help="host returns rows there; pinned uploads")
    add("--bag", type=count, default=0, help="keys that a bag sums; 0 for plain lookups")
    add("--ragged", action="store_true", help="bags of that mean length, by offsets")
    add("--alone", action="store_true", help="leave out PyTorch's modules and the host's times")
    common = parser.parse_args()
    corners = {}
    for name in common.corners:
        corner = parser.parse_args([f"--{word}" for word in name.split(",")], copy.copy(common))
        if min(corner.timed, corner.batch, corner.warm_batch, corner.row_bytes) < 1:
            parser.error(f"{name}: timed, batch, warm-batch and row-bytes must be above 0")
        if corner.ragged and corner.bag == 0:
            parser.error(f"{name}: ragged needs bag")
        corner.rows = corner.table_size // corner.row_bytes
        if corner.key_bits == 32 and corner.rows >= 2**31:
            parser.error(f"{name}: 32-bit keys cannot name {corner.rows} rows")
        corners[name] = corner
    return corners


def random_memory(size: int) -> Tensor:
    """Bytes on huge pages that read as numbers below 2 in every float type."""
    period = 1_000_003  # A prime, so that few rows are equal.
    repeats = math.ceil(size / 2 / period)
    pages = mmap.mmap(-1, 2 * period * repeats, flags=mmap.MAP_PRIVATE)
    pages.madvise(mmap.MADV_HUGEPAGE)
    words = torch.frombuffer(pages, dtype=torch.int16)
    pattern = torch.randint(-(2**15), 2**15, (period,), dtype=torch.int16)
    words.view(repeats, period).copy_(pattern & ~0x7800 | 0x3800)
    return words.view(torch.uint8)[:size]


def draw_keys(corner: Corner, batches: int, batch: int) -> Tensor:
    unit = torch.rand(batches, batch, dtype=torch.float64, device=corner.device)
    power = 1 - corner.alpha
    ranks = (
        corner.rows**unit if power == 0 else (unit * (corner.rows**power - 1) + 1) ** (1 / power)
    )
    keys: Tensor = ranks.long() * 1_000_000_007 % corner.rows  # A prime scatters the ranks.
    return keys.int() if corner.key_bits == 32 else keys


def draw_batch(corner: Corner, size: int) -> Batch:
    if corner.bag == 0:
        return (draw_keys(corner, 1, size)[0],)
    bags = math.ceil(size / corner.bag)
    keys = draw_keys(corner, bags, corner.bag)
    if not corner.ragged:
        return (keys,)
    unit = 1 - torch.rand(bags, dtype=torch.float64, device=corner.device)
    ends = (unit.rsqrt() - 1).clamp(max=64).cumsum(0)
    offsets = functional.pad((ends / ends[-1] * keys.numel()).round(), (1, 0))
    return keys.flatten(), offsets.to(keys.dtype)


def warm_up(corner: Corner, table: hotrow.Table) -> None:
    batches = corner.batches - corner.timed
    step = math.ceil(KEYS_DRAWN_AT_ONCE / corner.warm_batch)
    for first in range(0, batches, step):
        for keys in draw_keys(corner, min(step, batches - first), corner.warm_batch):
            table.find(keys)


def seconds_of(corner: Corner, look_up: Lookup, batches: Sequence[Batch], wait: bool) -> float:
    synchronize = torch.get_device_module(corner.device).synchronize
    synchronize()
    start = time.perf_counter()
    for batch in batches:
        look_up(*batch)
    if wait:
        synchronize()
    return time.perf_counter() - start


def million_keys_per_second(corner: Corner, look_up: Lookup, batches: Sequence[Batch]) -> float:
    return len(batches) * batches[0][0].numel() / seconds_of(corner, look_up, batches, True) / 1e6


def host_microseconds(corner: Corner, look_up: Lookup) -> float:
    """The median of bursts that are too short to fill the GPU's queue."""
    burst = [draw_batch(corner, 1024)] * 100
    seconds = statistics.median(seconds_of(corner, look_up, burst, False) for _ in range(100))
    return seconds / len(burst) * 1e6


def check_first_rows(corner: Corner, weights: Tensor, batch: Batch, found: Tensor) -> None:
    found = found[:CHECKED_ROWS].cpu()
    offsets = torch.arange(len(found) + 1) * max(corner.bag, 1)
    if corner.ragged:
        offsets = batch[1][: len(found) + 1].cpu().long()
    rows = weights[batch[0].flatten()[: int(offsets[-1])].cpu().long()]
    if corner.dtype == "int8":
        rows = torch.ops.quantized.embedding_bag_byte_unpack(rows)
    elif corner.dtype == "int4":
        rows = torch.ops.quantized.embedding_bag_4bit_unpack(rows)
    sums = functional.pad(rows.double().cumsum(0), (0, 0, 1, 0))[offsets].diff(dim=0)
    slack = 1e-3 if corner.bag or corner.dtype in PREPACKED_BITS else 1e-9
    atol = slack * float(rows.abs().max())
    torch.testing.assert_close(found.double(), sums, rtol=slack, atol=atol)


def time_hotrow(corner: Corner, weights: Tensor, ours: Any, batches: Sequence[Batch]) -> str:
    def uploading(*batch: Tensor) -> Any:
        return ours(*(part.to(corner.device, non_blocking=True) for part in batch))

    look_up = ours
    if corner.keys_in is not None:
        batches = [tuple(part.cpu() for part in batch) for batch in batches]
    if corner.keys_in == "pinned" and corner.device == "cuda":
        batches = [tuple(part.pin_memory() for part in batch) for batch in batches]
        look_up = uploading
    warm_up(corner, ours.table)
    look_up(*batches[0])  # Loads kernels and sizes scratch memory.
    ours.table.wait()
    before = ours.table.stats()
    rate = million_keys_per_second(corner, look_up, batches[1:])
    hits, misses = (ours.table.stats()[name] - before[name] for name in ("hits", "misses"))
    check_first_rows(corner, weights, batches[-1], look_up(*batches[-1]))
    return (
        f"hotrow {rate:.1f} M keys/s, {batches[0][0].numel() / rate:.1f} us a call, "
        f"hit rate {hits / (hits + misses):.2%}, rows right"
    )


def time_pytorch(corner: Corner, theirs: nn.Module, batches: Sequence[Batch]) -> str:
    def on_host(*batch: Tensor) -> Any:
        return theirs(*batch).to(corner.device)

    host_batches = [tuple(part.cpu() for part in batch) for batch in batches[:10]]
    on_host(*host_batches[0])
    host_rate = million_keys_per_second(corner, on_host, host_batches)
    theirs.to(corner.device)
    cost = host_microseconds(corner, theirs)
    return (
        f"PyTorch with the table in host memory {host_rate:.1f} M keys/s, in the device's "
        f"{million_keys_per_second(corner, theirs, batches):.1f}; "
        f"host us for 1,024 keys: PyTorch {cost:.1f}"
    )


def time_corner(name: str, corner: Corner, memory: Tensor) -> None:
    start = time.perf_counter()
    bits = PREPACKED_BITS.get(corner.dtype)
    weights = memory[: corner.rows * corner.row_bytes].view(corner.rows, corner.row_bytes)
    weights = weights if bits else weights.view(getattr(torch, corner.dtype))
    pooling: dict[str, Any] = {}
    if corner.bag:
        pooling = {"mode": "sum", "include_last_offset": corner.ragged}
    cache: dict[str, Any] = {"cache_size": int(corner.cache_share * weights.nbytes), "bits": bits}
    cached = CachedEmbeddingBag if corner.bag else CachedEmbedding
    ours = cached(weights, device=corner.device, **cache, **pooling)
    batches = [draw_batch(corner, corner.batch) for _ in range(1 + corner.timed)]
    report = time_hotrow(corner, weights, ours, batches)
    print(f"{name}: {report} ({time.perf_counter() - start:.1f} s)", flush=True)
    if corner.alone or bits:
        return
    cost = host_microseconds(corner, ours)
    plain: Any = nn.EmbeddingBag if corner.bag else nn.Embedding
    report = time_pytorch(corner, plain.from_pretrained(weights, **pooling), batches)
    print(f"{name}: {report}, hotrow {cost:.1f}", flush=True)


@torch.inference_mode()
def main() -> None:
    corners = read_corners()
    torch.manual_seed(0)
    page_count = math.ceil(max(corner.table_size for corner in corners.values()) / 4096)
    memory = random_memory(page_count * 4096)
    # While one cache has the memory pinned, the others need not pin it again.
    pinner = hotrow.Table(memory.view(torch.float32).view(page_count, -1), capacity=16)
    for name, corner in corners.items():
        time_corner(name, corner, memory)
    del pinner


if __name__ == "__main__":
    main()
