"""A GPU cache of the hot rows of embedding tables. `hotrow.torch` has the PyTorch modules."""

from hotrow._core import DataError, GpuError, SourceError, gpu_available
from hotrow._services import Recording, Server
from hotrow._table import Table
from hotrow._ticket import Ticket

__all__ = [
    "DataError",
    "GpuError",
    "Recording",
    "Server",
    "SourceError",
    "Table",
    "Ticket",
    "gpu_available",
]
