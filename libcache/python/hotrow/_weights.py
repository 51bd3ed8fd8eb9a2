"""A backing table's rows, and how they relate to the file that they may be mapped from."""

import mmap
import os
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hotrow._arrays import Array, library_of, shape_of
from hotrow._core import View, WeightFile, Writes, can_map_read_only

Path: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = Array | Path


class _Layout(NamedTuple):
    address: int
    rows: int
    row_bytes: int
    stride: int

    @property
    def end(self) -> int:
        return self.address + (self.rows - 1) * self.stride + self.row_bytes


def _layout_of(rows: Any) -> _Layout | None:
    """None unless they are in host memory and of a shape that a table takes."""
    if isinstance(rows, np.ndarray):
        address, strides = rows.ctypes.data, rows.strides
    elif library_of(rows, "torch", "Tensor") and rows.is_cpu:
        address, strides = rows.data_ptr(), tuple(step * rows.itemsize for step in rows.stride())
    else:
        return None
    if rows.ndim != 2 or 0 in rows.shape or (rows.shape[1] > 1 and strides[1] != rows.itemsize):
        return None
    row_bytes = rows.shape[1] * rows.itemsize
    stride = strides[0] if len(rows) > 1 else row_bytes
    return _Layout(address, len(rows), row_bytes, stride) if stride >= row_bytes else None


def _storage_of(rows: Any) -> tuple[int, int]:
    """The address and bytes of the host allocation that the rows are a view of, or no bytes."""
    if (layout := _layout_of(rows)) is None:
        return 0, 0
    while isinstance(rows, np.ndarray) and isinstance(rows.base, np.ndarray):
        rows = rows.base
    owner: Any = rows.base if isinstance(rows, np.ndarray) else rows
    if library_of(owner, "torch", "Tensor"):
        storage = owner.untyped_storage()
        return storage.data_ptr(), storage.nbytes()
    if rows.flags.forc:
        return rows.ctypes.data, rows.nbytes
    return layout.address, layout.end - layout.address


def _mapping_under(array: object) -> np.memmap[Any, Any] | None:
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap):
            return array
        array = array.base
    return None


def _shaped_like(rows: Any, memory: NDArray[np.uint8]) -> Any:
    if torch := library_of(rows, "torch", "Tensor"):
        return torch.from_numpy(memory).view(rows.dtype).as_strided(rows.shape, rows.stride())
    return np.ndarray(rows.shape, rows.dtype, memory, 0, rows.strides)


class Weights:
    """`rows` is what a user sees, and `backing` what the cache uses.

    They differ only on the GPU, for rows in a file. Pinning would copy a private mapping, and Linux
    refuses to pin a shared one for writing, so the cache gets a mapping of its own.
    """

    #: Those over a file, to tell whether one of them writes what another reads.
    _mapped: "weakref.WeakSet[Weights]" = weakref.WeakSet()

    def __init__(self, source: Source, *, writable: bool, gpu: int | None = None) -> None:
        rows: Any = source
        if isinstance(source, str | os.PathLike):
            rows = np.lib.format.open_memmap(source, mode="r")
        elif library_of(source, "torch", "Tensor"):
            # A tensor of our own keeps the memory when the model replaces a parameter's data.
            rows = rows.detach()
        shape_of(rows, "weights")
        self.rows = self.backing = rows
        self.file: WeightFile | None = None
        self._writable, self._gpu = writable, gpu
        self._layout = _layout_of(rows)
        mapping = _mapping_under(rows)
        #: Whether a user can write to the rows that `flush` saves.
        self._exposed = mapping is not None and mapping.mode == "c"
        #: Whether the cache reads the file in place of the rows, for as long as they are equal.
        self._stands_in = False
        if writable and mapping is not None:
            self._open_for_writing(mapping)
        else:
            self._open_for_reading(mapping)
        if self.file:
            self._register()
        self.storage = _storage_of(self.backing)

    def for_pytorch(self) -> Any:
        """The rows, such that a stray write cannot crash: PyTorch has no read-only tensors."""
        self._exposed = True
        if not isinstance(self.rows, np.ndarray) or self.rows.flags.writeable:
            return self.rows
        return _shaped_like(self.rows, self.file.private_bytes()) if self.file else self.rows

    def check(self) -> None:
        """Raises OSError if the file no longer has the rows."""
        if self.file:
            self.file.check()

    def catch_up(self, let_go: Callable[[], None], *, by_pytorch: bool, unseen: bool) -> None:
        """Comes before the cache rereads rows. Calls `let_go` if `backing` must change."""
        if not self.file or not (by_pytorch or unseen):
            return
        if self._stands_in and (self._has_writer() or not self.file.equals_given()):
            let_go()
            self._stands_in = False
            self._open(View.borrowed, Writes.never)
            self.storage = _storage_of(self.backing)
        elif by_pytorch:
            self.file.note_direct_write()
        else:
            self.file.refresh(self._exposed)

    def flush(self) -> None:
        if self.file:
            self.file.flush()

    def _open(self, view: View, writes: Writes) -> None:
        if self._layout:
            self.file = WeightFile.open(*self._layout, view, writes, self._gpu is not None)
        self.backing = self.rows
        if self.file and view != View.borrowed:
            self.backing = _shaped_like(self.rows, self.file.bytes())

    def _open_for_writing(self, mapping: np.memmap[Any, Any]) -> None:
        if mapping.mode in ("r+", "w+"):
            self._open(View.borrowed if self._gpu is None else View.copied, Writes.at_once)
        else:
            self._open(View.borrowed if mapping.mode == "c" else View.copied, Writes.on_flush)
            self.rows, self._layout = self.backing, _layout_of(self.backing)
        if self._layout and not self.file:
            name = mapping.filename or "a file that has no name"
            raise ValueError(f"weights are mapped from {name}, which is no longer there to write")

    def _open_for_reading(self, mapping: np.memmap[Any, Any] | None) -> None:
        """Also for a writable tensor, whose updates stay in its own memory."""
        self._open(View.borrowed, Writes.never)
        if self._gpu is None or not self.file or self._writable or self._has_writer():
            return
        is_array = isinstance(self.rows, np.ndarray)
        is_read_only = is_array and not self.rows.flags.writeable
        if is_array and not is_read_only and (mapping is None or mapping.mode == "c"):
            return  # Unlike a tensor, it could not tell its table of a later writer.
        shares = can_map_read_only(self._gpu)
        if (shares or is_read_only) and self.file.equals_given():
            self._open(View.shared if shares else View.copied, Writes.never)
            self._stands_in = True

    def _register(self) -> None:
        self._mapped.add(self)
        for other in self._overlapping() if self._writable else ():
            if other._stands_in and (torch := library_of(other.rows, "torch", "Tensor")):
                torch.autograd.graph.increment_version(other.rows)  # Its next call catches up.

    def _overlapping(self) -> list["Weights"]:
        own = self._layout
        return [
            other
            for other in list(self._mapped)
            if own
            and other._layout
            and own.address < other._layout.end
            and other._layout.address < own.end
        ]

    def _has_writer(self) -> bool:
        return any(other._writable and other.backing is other.rows for other in self._overlapping())
