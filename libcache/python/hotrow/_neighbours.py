"""Tables over the same memory, as far as their own tensors' versions do not tell of writes.

An update reaches them in C++. This covers `refresh`, and tensors that share memory but no storage,
as those do that two modules make of one NumPy array.
"""

import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

Span = tuple[int, int]
#: An object, and its attribute's name or None to call it. Last, the result while nothing changes.
Probe = tuple[object, str | None, int]

_all: weakref.WeakSet["Neighbours"] = weakref.WeakSet()


def version_probe(tensor: Any, version: int) -> Probe:
    return tensor, "_version", version


def _overlap(first: Span, second: Span) -> bool:
    return first[0] < second[1] and second[0] < first[1]


class Neighbours:
    """One table's side. `changed` is called after a neighbour has changed `probes` or `stale`."""

    def __init__(self, changed: Callable[[], None]) -> None:
        #: Whether a neighbour has written, or been refreshed. The table resets it.
        self.stale = False
        self._changed = changed
        self._own: Sequence[tuple[Span, Any]] = []
        #: By storage: a neighbour's tensor, and its version.
        self._theirs: dict[int, tuple[Any, int]] = {}
        _all.add(self)

    def place(self, own: Sequence[tuple[Span, Any]]) -> None:
        """Takes each backing table's addresses, and the users' tensor over them or None."""
        if [span for span, _ in own] != [span for span, _ in self._own]:
            self._theirs = {}
        self._own = own
        for other in self._overlapping():
            self._listen_to(other)
            other._listen_to(self)
            other._changed()

    def tell_of_write(self) -> None:
        for other in self._overlapping():
            other.stale = True
            other._changed()

    def poll(self) -> bool:
        for storage, (tensor, version) in self._theirs.items():
            if tensor._version != version:
                self._theirs[storage], self.stale = (tensor, tensor._version), True
        return self.stale

    def probes(self) -> list[Probe]:
        return [version_probe(*seen) for seen in self._theirs.values()]

    def storages(self) -> set[int]:
        return set(self._theirs)

    def _covers(self, span: Span) -> bool:
        return any(_overlap(span, own) for own, _ in self._own)

    def _overlapping(self) -> Iterator["Neighbours"]:
        for other in list(_all):
            if other is not self and any(self._covers(span) for span, _ in other._own):
                yield other

    def _listen_to(self, other: "Neighbours") -> None:
        own = [tensor.untyped_storage()._cdata for _, tensor in self._own if tensor is not None]
        for span, tensor in other._own:
            if tensor is None or not self._covers(span):
                continue
            if (storage := tensor.untyped_storage()._cdata) not in own:
                self._theirs.setdefault(storage, (tensor, tensor._version))
