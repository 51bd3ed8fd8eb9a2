"""What DLPack leaves to each library: making an array, and naming the current stream."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, Protocol, TypeVar

import numpy as np


class Array(Protocol):
    """A PyTorch, CuPy or NumPy array."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    def __dlpack_device__(self) -> tuple[Any, int]: ...


ArrayT = TypeVar("ArrayT", bound=Array)

_DLPACK_CUDA = 2


def library_of(array: object, name: str, array_type: str) -> Any:
    """The library `name` if the array is one of its own. Never imports it."""
    library = sys.modules.get(name)
    return library if library and isinstance(array, getattr(library, array_type)) else None


def shape_of(array: Array, field: str) -> tuple[int, ...]:
    if not hasattr(array, "__dlpack_device__"):
        raise TypeError(
            f"{field} must be a PyTorch, CuPy or NumPy array, not {type(array).__name__}"
        )
    return array.shape


def gpu_of(array: Array) -> int | None:
    kind, index = array.__dlpack_device__()
    return index if kind == _DLPACK_CUDA else None


def new_array(like: Any, shape: Sequence[int], dtype: str, *, zeroed: bool = False) -> Any:
    """An array of the same library and on the same device as `like`."""
    maker = "zeros" if zeroed else "empty"
    if torch := library_of(like, "torch", "Tensor"):
        return getattr(torch, maker)(shape, dtype=getattr(torch, dtype), device=like.device)
    if cupy := library_of(like, "cupy", "ndarray"):
        with like.device:
            return getattr(cupy, maker)(shape, dtype)
    if isinstance(like, np.ndarray):
        return getattr(np, maker)(shape, dtype)
    raise TypeError(f"with keys of type {type(like).__name__}, pass out=")


def copy_of(array: Any, field: str) -> Any:
    """A contiguous copy, made on the current stream. Another library's array is not copied."""
    if array is None:
        return None
    if torch := library_of(array, "torch", "Tensor"):
        if type(array) is not torch.Tensor or array.layout != torch.strided or array.requires_grad:
            array = plain_tensor(array, field, may_copy=True)
        return array.clone(memory_format=torch.contiguous_format)
    if library_of(array, "cupy", "ndarray"):
        with array.device:
            return array.copy()
    return array.copy() if isinstance(array, np.ndarray) else array


def classify(array: object) -> tuple[bool, bool]:
    """Whether it is a tensor, and whether of a class that keeps its elements in its own way."""
    torch = library_of(array, "torch", "Tensor")
    if torch is None:
        return False, False
    dispatch = type(array).__torch_dispatch__  # type: ignore[attr-defined]
    return True, dispatch is not torch.Tensor.__torch_dispatch__


def plain_tensor(tensor: Any, field: str, may_copy: bool) -> Any:
    """A tensor whose memory holds these elements. That of a wrapper or lazy view does not."""
    torch = sys.modules["torch"]
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
        raise TypeError(f"{field} must be a dense tensor, not a sparse, nested or quantized one")
    if tensor.is_meta:
        raise ValueError(f"{field} is on the meta device, so it has no elements")
    is_wrapper = classify(tensor)[1]
    if is_wrapper or tensor.is_neg() or tensor._is_zerotensor():
        if not may_copy:
            kind = f"a {type(tensor).__name__}" if is_wrapper else "a lazy view"
            raise TypeError(f"{field} must be a plain tensor, not {kind}")
        plain = torch.empty(tensor.shape, dtype=tensor.dtype, device=tensor.device)
        plain.copy_(tensor.detach())
        return plain
    if not torch._C._has_storage(tensor):
        raise TypeError(f"{field} has no memory of its own, as under torch.vmap or torch.func.grad")
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    end = tensor.storage_offset() + sum((size - 1) * stride for size, stride in steps) + 1
    if tensor.numel() and end * tensor.itemsize > tensor.untyped_storage().nbytes():
        raise ValueError(f"the storage of {field} has been freed or shrunk")
    return tensor.detach()


def to_capsule(array: Any, stream: int) -> object:
    """Exports an array for use on its library's current stream."""
    if torch := library_of(array, "torch", "Tensor"):
        # Unlike `__dlpack__`, this takes a tensor of a GPU that is not the current one.
        return torch.utils.dlpack.to_dlpack(array)
    with array.device if library_of(array, "cupy", "ndarray") else nullcontext():
        return array.__dlpack__(stream=stream or 1)


def current_stream(array: Any) -> tuple[int, bool]:
    """The stream for a call on an array in GPU memory, and whether it is never destroyed."""
    if torch := library_of(array, "torch", "Tensor"):
        return torch.cuda.current_stream(array.device).cuda_stream, True
    if cupy := library_of(array, "cupy", "ndarray"):
        address = cupy.cuda.get_current_stream(array.device.id).ptr
        return address, address == 0
    return 0, True
