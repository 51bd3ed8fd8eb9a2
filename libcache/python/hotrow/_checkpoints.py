"""One tensor of a safetensors, PyTorch or .npz file, read by the format's own library."""

import difflib
import json
import os
import pickle
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hotrow._weights import Source

#: A tensor's name, with one part for each level of nesting.
_Name = tuple[str, ...]

_MOST_LISTED = 40
_FILES_OF_A_MODEL = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)


def open_checkpoint(source: Source, key: str | None, *, writable: bool, may_guess: bool) -> Source:
    """The tensor `key` if `source` is a checkpoint, and otherwise `source`.

    `may_guess` says that the width of quantised rows would be taken from their bytes alone.
    """
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    if path is None or not (path.is_dir() or _format_of(path)):
        if key is not None:
            raise ValueError("key needs the path of a safetensors, PyTorch or .npz checkpoint")
        return source
    if writable:
        raise ValueError(
            f"updates cannot be written back to the checkpoint {path}; use a .npy file, or load "
            "the tensor and pass that"
        )
    rows = _read(_model_file(path) if path.is_dir() else path, key)
    what = f"the tensor in {path}" if key is None else f"{key!r} in {path}"
    dtype = str(rows.dtype).removeprefix("torch.")
    if rows.ndim != 2:
        raise ValueError(f"{what} has the shape {tuple(rows.shape)}, but a table has 2 axes")
    if dtype.startswith(("float8", "float4", "|V")):
        raise ValueError(f"{what} is of {dtype}, whose bytes alone do not tell its values")
    if may_guess and "int" in dtype:
        raise ValueError(
            f"{what} is quantised, and libraries lay such rows out differently; give embedding_dim"
        )
    if isinstance(rows, np.ndarray):
        return np.ascontiguousarray(rows, rows.dtype.newbyteorder("="))
    table: Source = rows if rows.is_sparse or rows.stride(1) == 1 else rows.contiguous()
    return table


def _format_of(path: Path) -> str | None:
    """By content, since .bin, .ckpt and the like say nothing."""
    with path.open("rb") as file:
        head = file.read(9)
    if head[4:] == b"\0\0\0\0{":  # The header's length, and its start.
        return "safetensors"
    if head.startswith(b"PK"):
        try:
            with zipfile.ZipFile(path) as archive:
                is_torch = any(name.endswith("/data.pkl") for name in archive.namelist())
        except zipfile.BadZipFile as error:
            raise ValueError(f"{path} is damaged or cut short: {error}") from error
        return "torch" if is_torch else "npz"
    if head.startswith(pickle.PROTO):
        return "torch before 1.6"
    return "index" if head.lstrip().startswith(b"{") else None


def _model_file(folder: Path) -> Path:
    for name in _FILES_OF_A_MODEL:
        if (folder / name).exists():
            return folder / name
    raise ValueError(f"the folder {folder} has none of {', '.join(_FILES_OF_A_MODEL)}")


def _read(path: Path, key: str | None, *, is_shard: bool = False) -> Any:
    match _format_of(path):
        case "safetensors":
            return _read_safetensors(path, key)
        case "npz":
            with np.load(path) as arrays:
                return arrays[_choose(path, key, [(name,) for name in arrays.files])[0]]
        case "torch":
            return _read_torch(path, key, mmap=True)
        case "torch before 1.6":
            return _read_torch(path, key, mmap=False)
        case "index" if not is_shard:
            return _read_shard(path, key)
    raise ValueError(f"{path} is not a safetensors, PyTorch or .npz checkpoint")


def _read_safetensors(path: Path, key: str | None) -> Any:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, framework="pt") as file:  # NumPy's would copy, and has no bfloat16.
            names = file.keys()
            return file.get_tensor(_choose(path, key, [(name,) for name in names])[0])
    except SafetensorError as error:
        raise ValueError(f"{path} is damaged or cut short: {error}") from error


def _read_shard(index: Path, key: str | None) -> Any:
    shards = json.loads(index.read_bytes()).get("weight_map")
    if not isinstance(shards, dict):
        raise ValueError(f"{index} has no weight_map, so it is not the index of a checkpoint")
    (name,) = _choose(index, key, [(name,) for name in shards])
    shard = Path(str(shards[name]))
    if shard.is_absolute() or ".." in shard.parts:
        raise ValueError(f"{index} names the shard {shards[name]!r}, which is outside its folder")
    return _read(index.parent / shard, name, is_shard=True)


def _read_torch(path: Path, key: str | None, *, mmap: bool) -> Any:
    import torch

    def tensors_in(value: object, name: _Name) -> Iterator[tuple[_Name, Any]]:
        if isinstance(value, torch.Tensor):
            yield name, value.detach()
        elif isinstance(value, Mapping | list | tuple):
            for part, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
                yield from tensors_in(inner, (*name, str(part)))

    try:
        loaded = torch.load(os.fspath(path), map_location="cpu", mmap=mmap, weights_only=True)
    except pickle.UnpicklingError as error:
        raise ValueError(
            f"{path} holds more than tensors, and loading it could run its code; if you trust it, "
            "load it yourself and pass the tensor"
        ) from error
    tensors = dict(tensors_in(loaded, ()))
    return tensors[_choose(path, key, list(tensors))]


def _choose(path: Path, key: str | None, names: Sequence[_Name]) -> _Name:
    """A key may leave out the outer levels, such as the "state_dict" of a training checkpoint."""
    matches = [name for name in names if key in (None, ".".join(name))] or [
        name for name in names if any(key == ".".join(name[level:]) for level in range(len(name)))
    ]
    if len(matches) == 1:
        return matches[0]
    listed = [".".join(name) for name in matches or names]
    if len(listed) > _MOST_LISTED:
        nearest = difflib.get_close_matches(key or "embedding.weight", listed, _MOST_LISTED, 0)
        listing = f"{nearest} and {len(listed) - _MOST_LISTED} more"
    else:
        listing = str(listed)
    if matches:
        raise ValueError(f"{path} has several tensors that fit; give key as one of {listing}")
    raise ValueError(f"{path} has no tensor {key!r}; it has {listing}")
