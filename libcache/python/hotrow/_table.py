import copy
import functools
import json
import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from hotrow import _core
from hotrow._arrays import Array, ArrayT, copy_of, library_of, new_array, shape_of
from hotrow._checkpoints import open_checkpoint
from hotrow._lifetime import TableLifetime, changing, to_json
from hotrow._services import Recording, Server
from hotrow._ticket import TableTicket, Ticket
from hotrow._weights import Path, Source

_ONLY_TABLE = "default"


def _dtype_name(dtype: Any) -> str:
    if library_of(dtype, "torch", "dtype"):
        return str(dtype).removeprefix("torch.")
    return dtype if isinstance(dtype, str) else np.dtype(dtype).name


@functools.cache
def check_pooled_dtype(dtype: Any) -> None:
    if (name := _dtype_name(dtype)) not in ("float32", "float16", "bfloat16"):
        raise TypeError(f"dtype must be float32, float16 or bfloat16, not {name}")


def _in_memory(rows: Any) -> Any:
    """So that a copy does not pass for a mapped file."""
    return np.asarray(rows) if isinstance(rows, np.memmap) else rows


def _by_name(value: Any) -> Mapping[str, Any]:
    if value is None:
        return {}
    return value if isinstance(value, Mapping) else {_ONLY_TABLE: value}


class Table(TableLifetime):
    """A cache of rows, for any number of threads and streams.

    Arrays are PyTorch's, CuPy's or NumPy's, and are never copied or converted. If all of a call's
    arrays are on the GPU, it enqueues its work on their library's current stream and returns; a bad
    key then raises DataError from that stream's next call or from `wait`. Any other call has
    finished when it returns. Results are of the same library and device as the keys.

    With several backing tables, keys are grouped by table and `keys_per_table` counts each group.
    """

    def __init__(
        self,
        weights: Source | Mapping[str, Source] | None = None,
        *,
        key: str | Mapping[str, str] | None = None,
        embedding_dim: int | None = None,
        writable: bool = False,
        sparse_ids: Array | Mapping[str, Array] | None = None,
        store: str | None = None,
        host_cache_size: int | str | None = None,
        engine: Literal["auto", "gpu", "cpu", "reference"] = "auto",
        config: Path | None = None,
        **settings: Any,
    ) -> None:
        """Borrows `weights`: a 2-D array, the path of a .npy file, or several of these by name.

        With the path of a checkpoint, `key` names the tensor. `embedding_dim` is checked if given.

        `settings` are config keys, such as `cache_size="10%"`, and override the file `config`.
        `sparse_ids` gives each row the key by which it is looked up.

        In place of `weights`, `store` is the URL of a table in Valkey or Redis, behind a second
        cache of `host_cache_size` bytes. Its calls always wait, and raise SourceError if it fails.
        """
        sources, ids = _by_name(weights), _by_name(sparse_ids)
        if unknown := ids.keys() - sources.keys():
            raise ValueError(f"sparse_ids are given for {sorted(unknown)}, which have no weights")
        if sources and (unknown := _by_name(key).keys() - sources.keys()):
            raise ValueError(f"key is given for {sorted(unknown)}, which have no weights")
        guesses = embedding_dim is None and ("value_dtype" in settings or config is not None)
        sources = {
            name: open_checkpoint(
                source, _by_name(key).get(name), writable=writable, may_guess=guesses
            )
            for name, source in sources.items()
        }
        if "value_dtype" in settings:
            settings["value_dtype"] = _dtype_name(settings["value_dtype"])
        options = {"engine": engine, "store": store, "host_cache_size": host_cache_size}
        super().__init__(sources, ids, writable, options, config, settings)
        writes_through = bool(sources or store) and not self.config["disable_uvm_update"]
        self._refuses_updates = writes_through and not writable

        self.engine = self._core.engine
        #: The element type and the length of a row as it is stored.
        self.dtype = self._core.dtype
        self.width = self._core.width
        #: The length of a row once it is decoded.
        self.dim = self._core.dim
        if embedding_dim not in (None, self.dim):
            raise ValueError(
                f"embedding_dim is {embedding_dim}, but as {self.config['value_dtype']} these rows "
                f"have {self.dim} elements"
            )

    def find(
        self,
        keys: ArrayT,
        *,
        out: ArrayT | None = None,
        hits: Array | None = None,
        keys_per_table: Sequence[int] = (),
    ) -> ArrayT:
        """Returns each key's stored row, and learns from the keys.

        Key i is bit i % 64 of `hits[i // 64]`. A set bit skips its key; hits are ORed in. Without
        weights `hits` is required and missed rows are left alone, as zeros unless `out` is given.
        """
        rows = self._rows_for(keys, zeroed=hits is not None) if out is None else out
        self._core.find(keys, rows, hits, keys_per_table, None)
        return rows

    def peek(self, keys: ArrayT, *, keys_per_table: Sequence[int] = ()) -> tuple[ArrayT, ArrayT]:
        """Returns the resident rows, zeros for the others, and the hit mask. Changes nothing."""
        rows = self._rows_for(keys, zeroed=True)
        hits = new_array(keys, ((math.prod(keys.shape) + 63) // 64,), "int64", zeroed=True)
        self._core.peek(keys, rows, hits, keys_per_table)
        return rows, hits

    def pool(
        self,
        keys: ArrayT,
        offsets: Array | None = None,
        *,
        mode: Literal["sum", "mean", "concatenate"] = "sum",
        weights: Array | None = None,
        dtype: Literal["float32", "float16", "bfloat16"] = "float32",
        out: ArrayT | None = None,
        keys_per_table: Sequence[int] = (),
    ) -> ArrayT:
        """Decodes the rows and combines each bag into one row of `dtype`, or of `out`.

        `offsets` has one entry more than there are bags. Without it, the last axis of `keys` is a
        bag. A weighted mean divides by the sum of `weights`. `concatenate` only decodes.
        """
        shape = self._pooled_shape(keys, offsets, mode, out)
        pooled: ArrayT = new_array(keys, shape, _dtype_name(dtype)) if out is None else out
        self._core.pool(keys, pooled, mode, offsets, weights, keys_per_table, None)
        return pooled

    def start_find(
        self,
        keys: ArrayT,
        *,
        out: ArrayT | None = None,
        hits: Array | None = None,
        keys_per_table: Sequence[int] = (),
    ) -> Ticket[ArrayT]:
        """Begins to fetch the rows that `find` will miss, beside the current stream's later work.

        The ticket has a copy of the keys. Its `wait` is that `find`, and uses `out` and `hits`.
        """
        if out is not None and shape_of(out, "out")[-1:] != (self.width,):
            raise ValueError(f"out has the shape {tuple(out.shape)}, not rows of {self.width}")
        keys, counts, state = copy_of(keys, "keys"), tuple(keys_per_table), _core.Ticket(self._core)
        shape_of(keys, "keys")
        self._core.start_find(keys, out, hits, counts, state)

        def commit() -> ArrayT:
            rows = self._rows_for(keys, zeroed=hits is not None) if out is None else out
            self._core.find(keys, rows, hits, counts, state)
            return rows

        return TableTicket(self, state, commit)

    def start_pool(
        self,
        keys: ArrayT,
        offsets: Array | None = None,
        *,
        mode: Literal["sum", "mean", "concatenate"] = "sum",
        weights: Array | None = None,
        dtype: Literal["float32", "float16", "bfloat16"] = "float32",
        out: ArrayT | None = None,
        keys_per_table: Sequence[int] = (),
    ) -> Ticket[ArrayT]:
        """As `start_find`, for `pool`. The ticket has copies of `offsets` and `weights` too."""
        shape, name = self._pooled_shape(keys, offsets, mode, out), _dtype_name(dtype)
        if out is None:
            check_pooled_dtype(name)
        keys, counts, state = copy_of(keys, "keys"), tuple(keys_per_table), _core.Ticket(self._core)
        pooling = mode, copy_of(offsets, "offsets"), copy_of(weights, "weights")
        self._core.start_pool(keys, out, math.prod(shape[:-1]), *pooling, counts, state)

        def commit() -> ArrayT:
            pooled: ArrayT = new_array(keys, shape, name) if out is None else out
            self._core.pool(keys, pooled, *pooling, counts, state)
            return pooled

        return TableTicket(self, state, commit)

    def insert(
        self,
        keys: Array,
        rows: Array | None = None,
        *,
        follow_heuristic: bool = False,
        evicted_ids: Array | None = None,
        evicted_rows: Array | None = None,
        keys_per_table: Sequence[int] = (),
    ) -> None:
        """Offers rows to the cache alone. Without `rows`, they come from the weights."""
        self._core.insert(keys, rows, follow_heuristic, evicted_ids, evicted_rows, keys_per_table)

    def update(self, keys: Array, rows: Array, *, keys_per_table: Sequence[int] = ()) -> None:
        """Overwrites rows in the cache and in the weights. The last duplicate wins."""
        self._require_writable()
        self._core.update(keys, rows, keys_per_table)

    def accumulate(self, keys: Array, deltas: Array, *, keys_per_table: Sequence[int] = ()) -> None:
        """As `update`, but adds. A key's deltas are summed in float32 and rounded once."""
        self._require_writable()
        self._core.accumulate(keys, deltas, keys_per_table)

    def erase(self, keys: Array, *, keys_per_table: Sequence[int] = ()) -> None:
        """Drops rows from the cache alone."""
        self._core.erase(keys, keys_per_table)

    def clear(self) -> None:
        """Empties the cache alone. Waits."""
        self._core.clear()

    def flush(self) -> None:
        """Waits, and then writes the changed rows of mapped weights back to their files."""
        self.wait()
        for weights in self._weights.values():
            weights.flush()

    def keys(self, name: str | None = None) -> NDArray[np.int64]:
        """The resident keys of the only table, or of the one named. Waits."""
        return np.frombuffer(self._core.keys(self._index_of(name)), np.int64)

    def stats(self) -> dict[str, Any]:
        """The counters, as of the calls that have finished. Stalls no lookup."""
        stats: dict[str, Any] = json.loads(self._core.stats())
        return stats

    def set_heuristic(self, kind: str | None = None, **parameters: float | str) -> None:
        """Changes what is named, also for graphs that are already captured. Waits."""
        changes = parameters if kind is None else {"kind": kind, **parameters}
        self._core.set_heuristic(to_json(changes))

    def set_host_threads(self, threads: int | Literal["auto"]) -> None:
        self._core.set_host_threads(-1 if threads == "auto" else threads)

    def save(self, path: Path, *, overwrite: bool = False) -> dict[str, int]:
        """Writes the resident keys and their scores, for a warm restart. Waits."""
        return self._core.save(os.fspath(path), overwrite)

    def load(self, path: Path) -> dict[str, int]:
        """Fills the cache with a saved file's keys, and their rows from the weights. Waits."""
        self._core.check_weights()
        return self._core.load(os.fspath(path))

    def record(self, path: Path, *, overwrite: bool = False) -> Recording:
        """Starts to write every operation to a trace for `hotrow replay`."""
        with changing:
            self.wait()
            self._recordings.append(Recording(self, self._core, os.fspath(path), overwrite))
            return self._recordings[-1]

    def serve(
        self,
        socket: Path | None = None,
        *,
        tcp: int | str = "",
        token: str = "",
        metrics: int | str = "",
        tcp_folder: Path = ".",
    ) -> Server:
        """Starts the admin server, by default on the socket where the dashboard looks.

        `tcp` (with `token`) and `metrics` (for Prometheus) are PORT or HOST:PORT. TCP clients can
        read and write files in `tcp_folder` alone.
        """
        path = _core.default_socket_path() if socket is None else os.fspath(socket)
        options = path, str(tcp), token, str(metrics), os.path.abspath(tcp_folder)
        start = functools.partial(_core.Server, self._core, *options)
        with changing:
            self._catch_up()
            self._require_open()
            server = Server(self, start(), path)
            self._servers.append((server, start))
            return server

    def __repr__(self) -> str:
        state = "closed"
        if not self.closed:
            state = "inherited" if self.engine == "gpu" and not self._core.uses_gpu else ""
        size = f"{state}," if state else f"{self.stats()['capacity']}"
        return f"<hotrow.Table: {size} rows of {self.width} {self.dtype} on {self.engine}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has the weights, in memory, and the settings. Its cache starts empty."""
        self.wait()
        weights = {
            name: self._expose(name).tied() if name in self._watches else _in_memory(held.rows)
            for name, held in self._weights.items()
        }
        return self._copier(), (weights,)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        self.wait()
        weights: dict[str, Any] = {}
        for name, held in self._weights.items():
            watch = self._watches.get(name)
            if isinstance(held.rows, np.memmap) and not held.rows.flags.writeable:
                weights[name] = held.rows  # Neither table can change it, and it may be huge.
            elif watch and (watch.follows or watch.tied() is not watch.rows):
                weights[name] = copy.deepcopy(watch.tied(), memo)
            else:
                weights[name] = copy.deepcopy(_in_memory(held.rows), memo)
        return self._copier()(weights)

    def _copier(self) -> Callable[..., Self]:
        ids, settings = self._ids_and_settings()
        return functools.partial(
            type(self), writable=self._writable, sparse_ids=ids, **self._options, **settings
        )

    def _rows_for(self, keys: ArrayT, *, zeroed: bool) -> ArrayT:
        shape = (*shape_of(keys, "keys"), self.width)
        rows: ArrayT = new_array(keys, shape, self.dtype, zeroed=zeroed)
        return rows

    def _pooled_shape(
        self, keys: Array, offsets: Array | None, mode: str, out: Array | None
    ) -> tuple[int, ...]:
        bags = shape_of(keys, "keys")
        if offsets is not None:
            if len(shape := shape_of(offsets, "offsets")) != 1 or shape[0] == 0:
                raise ValueError(f"offsets must have the shape (bags + 1,), not {tuple(shape)}")
            if mode == "concatenate":
                raise ValueError("mode 'concatenate' takes no offsets")
            bags = (shape[0] - 1,)
        elif mode != "concatenate":
            bags = bags[:-1]
        if out is not None:
            given = tuple(shape_of(out, "out"))
            if math.prod(given[:-1]) != math.prod(bags) or given[-1:] != (self.dim,):
                raise ValueError(f"out has the shape {given}, not {(*bags, self.dim)}")
        return (*bags, self.dim)

    def _require_writable(self, *, for_weights: bool = False) -> None:
        if self._refuses_updates or (for_weights and not self._writable):
            raise ValueError(
                "the weights are borrowed read-only; pass writable=True to change them"
            )
