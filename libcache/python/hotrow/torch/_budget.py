"""Which caches a model's tables get, and how they divide one budget."""

import re
from collections.abc import Sequence

from torch import Tensor

_SET_ROWS = 16
#: Upper bounds on a cache's metadata.
_METADATA_BYTES_PER_ROW = 23
_METADATA_BYTES_PER_CACHE = 1024


def plan_caches(tables: Sequence[Tensor], cache_size: int | str) -> list[dict[str, int]]:
    """The size setting of one cache for each table.

    All get equal shares. A table that fits in its share is resident and leaves the rest to others.
    """
    left = _bytes_of(cache_size, whole=sum(table.nbytes for table in tables))
    resident = [-(-len(table) // _SET_ROWS) * _SET_ROWS for table in tables]
    costs = [_cost(table, rows) for table, rows in zip(tables, resident, strict=True)]
    sizes: dict[int, dict[str, int]] = {}
    for index in sorted(range(len(tables)), key=costs.__getitem__):
        least = _cost(tables[index], _SET_ROWS)
        share = max(left // (len(tables) - len(sizes)), least)
        fits = costs[index] <= share
        sizes[index] = {"capacity": resident[index]} if fits else {"cache_size": share}
        left -= min(costs[index], share)
    return [sizes[index] for index in range(len(tables))]


def _cost(table: Tensor, rows: int) -> int:
    row_bytes = table.shape[1] * table.itemsize
    return rows * (row_bytes + _METADATA_BYTES_PER_ROW) + _METADATA_BYTES_PER_CACHE


def _bytes_of(size: int | str, whole: int) -> int:
    match = re.fullmatch(r"(\d*\.?\d+(?:e\+?\d+)?) *(?:(%)|(?:([kmgt])(i?))?b?)", str(size).lower())
    if match:
        number, percent, prefix, binary = match.groups()
        unit = (1024 if binary else 1000) ** ("kmgt".index(prefix) + 1) if prefix else 1
        if float(number) > 0 and (percent or prefix or float(number).is_integer()):
            return int(float(number) * (whole / 100 if percent else unit))
    raise ValueError(f'cache_size must be a size such as 4096, "4GiB" or "10%", not {size!r}')
