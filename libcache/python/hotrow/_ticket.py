from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Generic, TypeVar

from hotrow import _core
from hotrow._arrays import ArrayT

if TYPE_CHECKING:
    from hotrow._table import Table

Output = TypeVar("Output")


class Ticket(ABC, Generic[Output]):
    """A lookup whose missed rows are being fetched. One that is dropped has no effect."""

    @abstractmethod
    def wait(self) -> Output:
        """Makes the lookup now, on the current stream, and returns its output.

        A later call returns the same output, and orders the current stream after it.
        """

    @abstractmethod
    def check(self) -> None:
        """Calls `wait`, blocks until the lookup has finished, and raises its DataError.

        No other call raises that. Of a captured lookup, it tells of the replays that have finished.
        """


class TableTicket(Ticket[ArrayT]):
    def __init__(self, table: "Table", state: _core.Ticket, commit: Callable[[], ArrayT]) -> None:
        self._table = table
        self._state = state
        self._commit = commit
        self._output: ArrayT | None = None

    def wait(self) -> ArrayT:
        if self._output is None:
            self._output = self._commit()
        else:
            self._table._core.join(self._state, self._output)
        return self._output

    def check(self) -> None:
        if self._output is None:
            self.wait()
        self._table._core.check(self._state)
