"""What runs beside a table until it is closed, the table goes, or the process exits.

A forked child may close these or exit; they go on in its parent.
"""

import os
import weakref
from typing import Self

from hotrow import _core


class Recording:
    """A trace that is being written. `Table.record` starts one."""

    def __init__(self, owner: object, table: _core.Table, path: str, overwrite: bool) -> None:
        self.path = path
        recorder = _core.Recorder(table, path, overwrite)
        recording_process = os.getpid()

        def finish() -> None:
            if os.getpid() != recording_process:
                return
            try:
                table.wait()
            finally:
                recorder.stop()

        self._finish = weakref.finalize(owner, finish)

    def stop(self) -> None:
        """Adds every call so far and closes the file. Raises RuntimeError if it had ended early."""
        self._finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


class Server:
    """An admin server on threads of its own. `Table.serve` starts one."""

    def __init__(self, owner: object, server: _core.Server, socket: str) -> None:
        self.socket = socket
        self.tcp_port = server.tcp_port
        self.metrics_port = server.metrics_port
        self._drop = weakref.finalize(owner, [server].clear)

    def close(self) -> None:
        self._drop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
