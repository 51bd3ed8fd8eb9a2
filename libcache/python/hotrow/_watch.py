"""Notices what PyTorch does to a table's rows. Imported only once they are a tensor."""

import contextlib
import functools
import warnings
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, UntypedStorage, nn
from torch.optim.optimizer import register_optimizer_step_post_hook

from hotrow._arrays import plain_tensor
from hotrow._core import DataProperty
from hotrow._neighbours import Probe, version_probe
from hotrow._weights import Weights

#: Gives a scope in which the table has let go of its rows' memory.
Pause = Callable[[], contextlib.AbstractContextManager[None]]

#: The methods of a storage that free its memory. A `multiprocessing.Queue` calls the first two on
#: a thread of its own, so noticing afterwards would be too late for a lookup in progress.
_MOVES = ("_share_fd_cpu_", "_share_filename_cpu_", "resize_")


class Weight(nn.Parameter):
    """A module's `weight`. Unlike a parameter's, its `data` counts writes in the same version."""

    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, rows: Tensor) -> None:
        Tensor.data.__set__(self, rows)  # type: ignore[attr-defined]


def as_tensor(rows: Any) -> Tensor:
    if isinstance(rows, Tensor):
        return rows
    with torch.inference_mode(False), warnings.catch_warnings(action="ignore"):  # If read-only.
        return torch.from_numpy(rows) if isinstance(rows, np.ndarray) else torch.from_dlpack(rows)


def give_version(tensor: Tensor) -> Tensor:
    """A tensor made in inference mode counts no writes, so it becomes an ordinary one in place."""
    plain_tensor(tensor, "weights", may_copy=False)
    if not tensor.is_inference():
        return tensor
    with torch.inference_mode(False):
        ordinary = torch.empty(0, dtype=tensor.dtype, device=tensor.device).set_(
            tensor.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride()
        )
        ordinary = ordinary._make_subclass(type(tensor), ordinary, tensor.requires_grad)
    ordinary.__dict__.update(tensor.__dict__)
    try:
        torch.utils.swap_tensors(tensor, ordinary)
    except RuntimeError:  # PyTorch refuses while something else refers to it.
        return ordinary
    return tensor


def _place(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype, tensor.device


class _Seen(NamedTuple):
    tensor: Tensor
    version: int
    address: int
    #: Counts the writes through `data`.
    data_version: int

    @classmethod
    def now(cls, tensor: Tensor) -> "_Seen":
        counter = _data_counter(tensor)
        data_version = 0 if counter is None else counter._version
        return cls(tensor, tensor._version, tensor.data_ptr(), data_version)

    def is_written(self) -> bool:
        now = self.now(self.tensor)
        return (now.version, now.data_version) != (self.version, self.data_version)


class TensorWatch:
    """The tensors through which one backing table can be written or replaced.

    Rows that were borrowed from a tensor follow it to new memory. Those of an array or a file stay
    where they are, and new data is copied into them.
    """

    def __init__(
        self,
        weights: Weights,
        source: Tensor | None,
        pause: Pause,
        probes_changed: Callable[[], None],
    ) -> None:
        self.follows = source is not None
        self.pause = pause
        self.probes_changed = probes_changed
        #: Whether the cache may hold rows that have since been written. The table resets it.
        self.stale = False
        #: Whether anyone else has a tensor over the rows.
        self.exposed = self.follows
        self._weights = weights
        self._weight: Weight | None = None
        self._owns_rows = False
        if source is None:
            self._view_array()
        else:
            self.rows: Tensor = weights.rows
            self._watch([source])
        self._place = _place(self.rows)
        _all_watches.add(self)

    @property
    def moved(self) -> bool:
        """Whether the table must be made again, over `rows`."""
        return self.follows and _place(self.rows) != self._place

    def settle(self, weights: Weights) -> None:
        self._weights, self._place = weights, _place(self.rows)

    def probes(self) -> list[Probe]:
        probes: list[Probe] = []
        for tensor, version, address, data_version in self._seen if self.exposed else []:
            if tensor is not self._weight or not probes:  # It has the version of those before it.
                probes.append(version_probe(tensor, version))
                if (counter := _data_counter(tensor)) is not None:
                    probes.append(version_probe(counter, data_version))
            probes.append((tensor.data_ptr, None, address))
        return probes

    def storages(self) -> set[int]:
        return {seen.tensor.untyped_storage()._cdata for seen in self._seen}

    def weight(self) -> Weight:
        if self._weight is None:
            self._weight = Tensor._make_subclass(Weight, self.rows, False)
            self._seen.append(_Seen.now(self._weight))
        return self._weight

    def tied(self) -> Tensor:
        """The tensor over the rows that the rest of a model is most likely to hold."""
        tensors = [seen.tensor for seen in self._seen if seen.tensor.is_leaf]
        tensors = [tensor for tensor in tensors if _place(tensor) == _place(self.rows)]
        return max([*tensors, self.rows], key=lambda tensor: isinstance(tensor, nn.Parameter))

    def is_like(self, tensor: Tensor) -> bool:
        rows = self.rows
        return (tensor.shape, tensor.dtype, tensor.device) == (rows.shape, rows.dtype, rows.device)

    def replace(self, tensor: Tensor) -> None:
        tensor = give_version(tensor)
        if tensor is not self._weight:
            self._weight = None
        self._take(tensor)
        self._sort([tensor, *(seen.tensor for seen in self._seen if seen.tensor is not tensor)])

    def poll(self) -> None:
        """Acts on all that has changed since the last time."""
        changed = [seen for seen in self._seen if seen[1:] != _Seen.now(seen.tensor)[1:]]
        if not changed:
            return
        self.stale = True
        if not self.follows and _place(self.rows) != self._place:
            self._view_array()  # The old view has taken a copy into shared memory.
            return
        for seen in changed:
            tensor = seen.tensor
            if tensor.shape != self.rows.shape or _place(tensor) == _place(self.rows):
                continue
            # A parameter that was only cast, or sent to another device, still has the same rows.
            if self.is_like(tensor) or seen.is_written():
                self._take(tensor)
                break
        self._sort([seen.tensor for seen in self._seen])

    def count_writes(self, storages: set[int]) -> None:
        for seen in self._seen:
            if seen.tensor.untyped_storage()._cdata in storages:
                torch.autograd.graph.increment_version(seen.tensor)

    def _take(self, tensor: Tensor) -> None:
        self.stale = True
        if self.follows and (self.is_like(tensor) or not self._owns_rows):
            self._owns_rows = not self.is_like(tensor)
            with torch.inference_mode(False):
                self.rows = tensor.detach().to(self.rows)
        elif _place(tensor) != _place(self.rows):
            self.rows.copy_(tensor.detach())

    def _sort(self, tensors: list[Tensor]) -> None:
        """Goes on watching those that are the rows, or a cast or moved form of them."""
        tensors = [tensor for tensor in tensors if tensor.shape == self.rows.shape]
        if converted := [tensor for tensor in tensors if not self.is_like(tensor)]:
            with torch.inference_mode(False):
                # With its own version, to tell their writes apart.
                self.rows = Tensor.data.__get__(self.rows)  # type: ignore[attr-defined]
            tensors = []
        same = [tensor for tensor in tensors if _place(tensor) == _place(self.rows)]
        if not any(tensor is self._weight for tensor in same):
            self._weight = None
        self._watch((same or [self.rows]) + converted)
        self._refuse_write_to_file()

    def _refuse_write_to_file(self) -> None:
        if not self._is_private_copy:
            return
        file = as_tensor(self._weights.rows)
        if not torch.equal(self.rows.view(torch.uint8), file.view(torch.uint8)):
            self._view_array()
            raise ValueError(
                "the weights are a read-only file, so a write to them was dropped; "
                "pass writable=True to change them"
            )

    @property
    def _is_private_copy(self) -> bool:
        rows = self._weights.rows
        return not self.follows and as_tensor(rows).data_ptr() != self.rows.data_ptr()

    def _view_array(self) -> None:
        self.rows = as_tensor(self._weights.for_pytorch())
        self._place = _place(self.rows)
        self._weight = None
        self._watch([self.rows])

    def _watch(self, tensors: list[Tensor]) -> None:
        self._seen = [_Seen.now(tensor) for tensor in tensors]
        for tensor in tensors:
            _watches_of(tensor.untyped_storage()).add(self)


_all_watches: weakref.WeakSet[TensorWatch] = weakref.WeakSet()


def _watches_of(storage: UntypedStorage) -> weakref.WeakSet[TensorWatch]:
    """PyTorch keeps a storage's Python object, with its attributes, as long as the storage."""
    if "_hotrow_watches" not in vars(storage):
        vars(storage)["_hotrow_watches"] = weakref.WeakSet()
        for name in _MOVES:
            vars(storage)[name] = functools.partial(_move, weakref.ref(storage), name)
    watches: weakref.WeakSet[TensorWatch] = vars(storage)["_hotrow_watches"]
    return watches


def _move(reference: weakref.ref[UntypedStorage], method: str, *args: Any, **kwargs: Any) -> Any:
    storage = reference()
    assert storage is not None
    with contextlib.ExitStack() as paused:
        if method == "resize_" or not storage.is_shared():
            for watch in list(_watches_of(storage)):
                if watch.follows and watch.rows.untyped_storage() is storage:
                    paused.enter_context(watch.pause())
        return getattr(UntypedStorage, method)(storage, *args, **kwargs)


def _data_counter(tensor: Tensor) -> Tensor | None:
    counter: Tensor | None = vars(tensor.untyped_storage()).get("_hotrow_data_counter")
    return counter


def _count_writes_through(data: Tensor) -> Tensor:
    """Each `tensor.data` has a new version, which nobody else can read. Those of a watched storage
    share one instead. It is not the tensor's, so autograd still ignores their writes."""
    if data.is_inference() or data.layout != torch.strided:
        return data
    storage = data.untyped_storage()
    with torch.inference_mode(False):
        if (counter := _data_counter(data)) is None:
            counter = vars(storage).setdefault("_hotrow_data_counter", torch.empty(0, device="cpu"))
            for watch in list(_watches_of(storage)):
                watch.probes_changed()
        counted = counter.detach()
        counted.data = data
    return counted


def _count_optimizer_writes(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    """Fused optimizers leave the version as it is."""
    if torch.compiler.is_compiling():
        return
    if not (watches := list(_all_watches)):
        return
    # A parameter may have moved since the last lookup, so its storage need not know its watch.
    storages = {
        parameter.untyped_storage()._cdata
        for group in optimizer.param_groups
        for parameter in group["params"]
        if parameter.grad is not None and torch._C._has_storage(parameter)
    }
    for watch in watches:
        watch.count_writes(storages)


register_optimizer_step_post_hook(_count_optimizer_writes)
Tensor.data = DataProperty(  # type: ignore[assignment]
    Tensor.data, Tensor, torch._C._has_storage, "_hotrow_watches", _count_writes_through
)
