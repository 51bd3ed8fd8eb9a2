"""How a table borrows its weights, keeps up with them, and ends."""

import contextlib
import functools
import json
import operator
import os
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from hotrow import _core
from hotrow._arrays import gpu_of, library_of
from hotrow._neighbours import Neighbours
from hotrow._services import Recording, Server
from hotrow._weights import Path, Source, Weights

if TYPE_CHECKING:
    from hotrow._watch import TensorWatch

#: Held while any table catches up with its weights, lets go of them or closes. Lookups take it only
#: to wait for that.
changing = threading.RLock()
os.register_at_fork(
    before=changing.acquire, after_in_parent=changing.release, after_in_child=changing.release
)


def to_json(settings: Mapping[str, Any]) -> str:
    return json.dumps(settings, default=operator.index)


def _call_weakly(method: Callable[[], Any], otherwise: Any) -> Callable[[], Any]:
    """So that a table ends with its last reference."""
    reference = weakref.WeakMethod(method)
    return lambda: otherwise if (alive := reference()) is None else alive()


class TableLifetime:
    """The base of `Table`. Each lookup probes the weights in C++, and may call `_catch_up`."""

    def __init__(
        self,
        sources: Mapping[str, Source],
        ids: Mapping[str, Any],
        writable: bool,
        options: Mapping[str, Any],
        config: Path | None,
        settings: dict[str, Any],
    ) -> None:
        tensors: dict[str, Any] = {}
        for name, source in sources.items():
            if library_of(source, "torch", "Tensor"):
                from hotrow._watch import give_version

                tensors[name] = give_version(source)  # type: ignore[arg-type]
        uses_gpu = options["engine"] in ("auto", "gpu") and _core.gpu_available()
        gpu = operator.index(settings.get("device_id", 0)) if uses_gpu else None
        self._borrow = functools.partial(Weights, writable=writable, gpu=gpu)
        self._weights = {
            name: self._borrow(tensors.get(name, source)) for name, source in sources.items()
        }
        for held in self._weights.values():
            if (gpu := gpu_of(held.rows)) is not None:
                settings.setdefault("device_id", gpu)
        self._writable = writable
        self._options = options
        self._core = self._make_core(ids, config, settings)

        self.names = tuple(sources)
        #: Whether `close` has been called.
        self.closed = False
        self._process = os.getpid()
        self._recordings: list[Recording] = []
        self._servers: list[tuple[Server, Callable[[], _core.Server]]] = []
        #: While the table has let go of its weights: the ids and settings to go on with.
        self._suspended: tuple[dict[str, Any], dict[str, Any]] | None = None
        self._unreported: _core.DataError | None = None
        self._watches: dict[str, TensorWatch] = {}
        for name, tensor in tensors.items():
            self._watch(name, tensor)
        with changing:
            self._neighbours = Neighbours(_call_weakly(self._publish_probes, None))
            self._meet_neighbours()

    @property
    def config(self) -> dict[str, Any]:
        """Every config key, as it is now."""
        config: dict[str, Any] = json.loads(self._core.config())
        return config

    def refresh(self) -> None:
        """Rereads the resident rows, after a write to the weights that hotrow cannot see. Waits.

        Such are writes through NumPy, CuPy, a raw pointer or another process.
        """
        with changing:
            self._catch_up(refresh=True)
            self._require_open()
            self._neighbours.tell_of_write()

    def wait(self) -> None:
        """Blocks until all calls so far have finished. Replays of a graph are not calls."""
        self._core.check_weights()
        self._core.wait()
        for held in self._weights.values():
            held.check()

    def close(self) -> None:
        """Ends its servers and recordings, flushes, frees the cache and lets go of the weights.

        Calls in progress finish first, and later ones raise ValueError.
        """
        with changing, contextlib.ExitStack() as steps:
            if self.closed:
                return
            is_maker = self._process == os.getpid()
            if is_maker:  # A forked child leaves the files to its parent.
                for held in self._weights.values():
                    steps.callback(held.flush)
            steps.callback(self._end)
            for server, _ in self._servers:
                steps.callback(server.close)
            for recording in self._recordings:
                steps.callback(recording.stop)
            if is_maker and self._core.is_open:
                self._core.check_weights()
                self._core.wait()

    def __enter__(self) -> Self:
        self._require_open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _index_of(self, name: str | None) -> int:
        if name is None and len(self.names) <= 1:
            return 0
        if name not in self.names:
            raise ValueError(f"name must be one of {list(self.names)}, not {name!r}")
        return self.names.index(name)

    def _ids_and_settings(self) -> tuple[dict[str, Any], dict[str, Any]]:
        settings = self.config
        if self._core.scratch_on_demand:
            del settings["max_batch"]
        return {name: self._sparse_ids(name) for name in self.names}, settings

    def _sparse_ids(self, name: str) -> NDArray[np.int64] | None:
        ids = self._core.sparse_ids(self._index_of(name))
        return np.frombuffer(ids, np.int64) if ids else None

    def _make_core(
        self, ids: Mapping[str, Any], config: Path | None, settings: Mapping[str, Any]
    ) -> _core.Table:
        options = self._options
        return _core.Table(
            [
                (name, held.backing, ids.get(name), held.file, held.storage)
                for name, held in self._weights.items()
            ],
            self._writable,
            options["engine"],
            None if config is None else os.fspath(config),
            to_json(settings),
            options["store"],
            None if options["host_cache_size"] is None else str(options["host_cache_size"]),
        )

    def _watch(self, name: str, source: Any = None) -> "TensorWatch":
        """The rows as PyTorch sees them. Hand out a tensor only through `_expose`."""
        from hotrow._watch import TensorWatch

        with changing:
            if name not in self._watches:
                self._require_open()
                pause = _call_weakly(self._paused, contextlib.nullcontext())
                changed = _call_weakly(self._publish_probes, None)
                self._watches[name] = TensorWatch(self._weights[name], source, pause, changed)
            return self._watches[name]

    def _expose(self, name: str) -> "TensorWatch":
        """From now on, lookups check for PyTorch's writes. Until then, they save the time."""
        with changing:
            watch = self._watch(name)
            if not watch.exposed:
                self._catch_up()
                watch.exposed = True
                self._meet_neighbours()
            return watch

    def _weight(self, name: str) -> Any:
        self.wait()
        with changing:
            weight = self._expose(name).weight()
            self._publish_probes()
            return weight

    def _replace_weights(self, name: str, tensor: Any) -> None:
        with changing:
            self._expose(name).replace(tensor)
            self._catch_up()

    def _watched_storages(self) -> set[int]:
        """The `_cdata` of each storage through which PyTorch can write the weights."""
        with changing:
            watches = self._watches.values()
            return self._neighbours.storages().union(*(watch.storages() for watch in watches))

    def _expect_write(self) -> None:
        """The next call rereads the resident rows."""
        with changing:
            self._neighbours.stale = True
            self._neighbours.tell_of_write()
            self._publish_probes()

    def _meet_neighbours(self) -> None:
        watches = [self._watches.get(name) for name in self.names]
        tensors = [watch.rows if watch and watch.exposed else None for watch in watches]
        self._neighbours.place(list(zip(self._core.spans(), tensors, strict=True)))
        self._publish_probes()

    def _publish_probes(self) -> None:
        with changing:
            probes = [probe for watch in self._watches.values() for probe in watch.probes()]
            probes += self._neighbours.probes()
            if self._neighbours.stale or any(watch.stale for watch in self._watches.values()):
                probes.append((bool, None, True))  # Never holds.
            self._core.watch(probes, _call_weakly(self._catch_up, False))

    def _catch_up(self, *, refresh: bool = False) -> bool:
        """Makes the cache agree with the weights. Returns False if the table is closed."""
        with changing:
            if self.closed:
                return False
            refresh = self._neighbours.poll() or refresh
            watches = self._watches.values()
            views = [watch.rows for watch in watches]
            for watch in watches:
                watch.poll()
            if any(watch.moved for watch in watches):
                self._suspend()
            for name, held in self._weights.items():
                watched = self._watches.get(name)
                if not (watched and watched.moved):
                    held.catch_up(
                        self._suspend, by_pytorch=bool(watched and watched.stale), unseen=refresh
                    )
            if resumes := self._suspended:
                self._resume(*resumes)
            elif refresh or any(watch.stale for watch in watches):
                self._core.refresh([held.rows for held in self._weights.values()])
            for watch in watches:
                watch.stale = False
            self._neighbours.stale = False
            # Only now, so that no other thread's lookup gets ahead of the refresh.
            if resumes or any(map(operator.is_not, views, (watch.rows for watch in watches))):
                self._meet_neighbours()
            self._publish_probes()
            if error := self._unreported:
                self._unreported = None
                raise error
            return True

    @contextlib.contextmanager
    def _paused(self) -> Iterator[None]:
        """Lets go of the weights' memory for a while. Other threads' calls wait."""
        with changing:
            self._suspend()
            yield
            if not self._unreported:
                with contextlib.suppress(ValueError):  # The next call raises it, if it still holds.
                    self._catch_up()

    def _suspend(self) -> None:
        if not self._core.is_open:
            return
        if self._core.has_graphs():
            raise RuntimeError(
                "the weights cannot move while a CUDA graph reads them; delete the graph first"
            )
        try:
            self._core.wait()
        except _core.DataError as error:
            self._unreported = error
        is_maker = self._process == os.getpid()
        self._servers = [pair for pair in self._servers if is_maker and pair[0]._drop.alive]
        for server, _ in self._servers:
            server.close()
        while self._recordings and is_maker:
            if (recording := self._recordings.pop())._finish.alive:
                warnings.warn(f"the weights moved, which ends {recording.path!r}", stacklevel=1)
                recording.stop()
        self._suspended = self._ids_and_settings()
        self._core.close()

    def _resume(self, ids: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
        """Makes a new cache, over the memory that the weights are in now."""
        for name, watch in self._watches.items():
            if watch.moved:
                self._weights[name] = self._borrow(watch.rows)
                watch.settle(self._weights[name])
        self._core.reopen_as(self._make_core(ids, None, settings))
        self._suspended = None
        for server, start in self._servers:
            Server.__init__(server, self, start(), server.socket)

    def _end(self) -> None:
        self.closed = True
        self._core.close()
        self._weights, self._watches, self._suspended = {}, {}, None
        self._neighbours.place([])
        self._publish_probes()

    def _require_open(self) -> None:
        if self.closed:
            raise ValueError("the table is closed")
