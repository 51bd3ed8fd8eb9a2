"""What the modules share: the table, the options, updates and the state dict."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NoReturn, Self

import torch
from torch import Tensor, nn
from torch.compiler import is_compiling, is_dynamo_compiling

from hotrow import Table
from hotrow._core import printable
from hotrow._table import _by_name, _dtype_name
from hotrow._weights import Source
from hotrow.torch._loading import counts_for, load_weight
from hotrow.torch._operator import (
    Lookup,
    fingerprint,
    look_up,
    look_up_operator,
    needs_operator,
    register,
)
from hotrow.torch._traced_writes import order_after_writes

#: The table's `invalid_key`. PyTorch refuses -1, and int32 indices can hold this.
NO_KEY = -(2**31)

_PREPACKED = {8: "quint8_rowwise_f32", 4: "quint4_rowwise_f16"}

#: PyTorch's options that train or rewrite the weights, each with the one value that does not.
_INFERENCE_ONLY = {"freeze": True, "max_norm": None, "scale_grad_by_freq": False, "sparse": False}


def refuse_gradients(cause: str) -> NoReturn:
    raise NotImplementedError(f"{cause} is not supported: hotrow computes no gradients")


def _engine_settings(device: torch.device | str | int | None, weights: Any) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    on_gpu = any(
        rows.is_cuda if isinstance(rows, Tensor) else hasattr(rows, "__cuda_array_interface__")
        for rows in _by_name(weights).values()
    )
    # Weights on a GPU decide which one serves them.
    if not on_gpu and torch.cuda.is_initialized() and (current := torch.cuda.current_device()):
        settings["device_id"] = current
    if device is None:
        return settings
    device = torch.device(device)
    if device.type == "cpu":
        return {"engine": "cpu"}
    if device.type != "cuda":
        raise ValueError(f"device must be a CPU or CUDA device, not {device}")
    index = {} if device.index is None else {"device_id": device.index}
    return {"engine": "gpu", **settings, **index}


def _output_dtype(dtype: torch.dtype | str) -> torch.dtype:
    found = getattr(torch, _dtype_name(dtype), None)
    if not isinstance(found, torch.dtype) or not found.is_floating_point:
        raise ValueError(f"dtype must be a float type, such as torch.bfloat16, not {dtype!r}")
    return found


class CachedModule(nn.Module):
    """Looks rows up through `table`, which also has the stats, settings and admin server."""

    def __init__(
        self,
        weights: Source | Mapping[str, Source],
        *,
        bits: Literal[8, 4] | None = None,
        dtype: torch.dtype | str | None = None,
        device: torch.device | str | int | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        options.pop("norm_type", None)  # It means nothing without max_norm.
        for name, harmless in _INFERENCE_ONLY.items():
            if (value := options.pop(name, harmless)) != harmless:
                raise NotImplementedError(
                    f"{name}={value} is not supported: hotrow computes no gradients, "
                    "and a lookup never changes the weights"
                )
        if "invalid_key" in options:
            raise ValueError("the modules take padding_idx, not invalid_key")
        if bits is not None:
            if bits not in _PREPACKED:
                raise ValueError(f"bits must be 8 or 4, not {bits}")
            options["value_dtype"] = _PREPACKED[bits]
        options = {**_engine_settings(device, weights), **options}
        self.table = Table(weights, invalid_key=NO_KEY, **options)
        self.embedding_dim = self.table.dim
        self._attach()
        if self.table.config["value_dtype"] == "unknown":
            raise TypeError(
                f"weights must be floats, not {self.table.dtype}; "
                "for prepacked rows, pass bits=8 or bits=4"
            )
        self._stored_dtype: torch.dtype = getattr(torch, self.table.dtype)
        plain = self._stored_dtype.is_floating_point
        #: Of the output. `.half()` and the like change it, and leave the weights alone.
        self.dtype = _output_dtype(dtype or (self._stored_dtype if plain else torch.float32))

    @classmethod
    def from_pretrained(cls, weights: Source | Mapping[str, Source], **options: Any) -> Self:
        """Borrows `weights`, as the constructor does. Give `cache_size` or `capacity`."""
        return cls(weights, **options)

    def flush(self) -> None:
        """Waits for updates, and writes those of a mapped file back to it."""
        self.table.flush()

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Applies to a subclass's own parameters. The weights never get gradients."""
        if requires_grad and next(self.parameters(), None) is None:
            refuse_gradients("requires_grad")
        return super().requires_grad_(requires_grad)

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()  # type: ignore[no-untyped-call]
        del state["_core"], state["_identity"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self._attach()

    def _attach(self) -> None:
        self._core = self.table._core
        self._identity = register(self.table)
        for name in self.table.names:
            self.table._watch(name)
        # torch.fx has no other way for a module to say that it is a leaf. The class keeps its own.
        self.__module__ = "torch.nn"

    def extra_repr(self) -> str:
        return repr(self.table)

    def _look_up(self, lookup: Lookup) -> Tensor:
        if needs_operator(lookup[0]):
            rows: Tensor = self._call_operator(look_up_operator, lookup, self.dtype)
            return rows
        return look_up(self._core, *lookup, self.dtype)

    def _call_operator(self, operator: Any, lookup: Lookup, dtype: torch.dtype) -> Any:
        if is_dynamo_compiling():
            order_after_writes(self._identity)
        return operator(lookup[0], self._identity, self._fingerprint(), *lookup[1:], dtype)

    def _fingerprint(self) -> str:
        """Only a program that is exported may run in another process, and needs one."""
        return fingerprint(self.table) if is_compiling() and not is_dynamo_compiling() else ""

    def _write(self, write: Callable[..., None], name: str, indices: Tensor, rows: Tensor) -> None:
        counts = counts_for(self.table, name, indices.numel())
        write(indices.contiguous(), rows.detach().contiguous(), keys_per_table=counts)

    def _weight(self, name: str) -> Tensor:
        weight: Tensor = (
            self.table._watches[name].rows if is_compiling() else self.table._weight(name)
        )
        return weight

    def _checked_padding(self, padding_idx: int | None, name: str) -> int | None:
        if padding_idx is None or self.table._sparse_ids(name) is not None:
            return padding_idx
        rows = len(self.table._watch(name).rows)
        if not -rows <= padding_idx < rows:
            raise ValueError(f"padding_idx {padding_idx} is not within {rows} rows")
        return padding_idx % rows

    def _state_key(self, name: str) -> str:
        return f"{name}.weight"

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        self.dtype = fn(torch.empty(0, dtype=self.dtype)).dtype
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        return self

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        self.table.wait()
        for name in self.table.names:
            weight = self._weight(name) if keep_vars else self.table._expose(name).rows.detach()
            destination[prefix + self._state_key(name)] = weight
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _load_from_state_dict(
        self,
        state_dict: Mapping[str, Any],
        prefix: str,
        local_metadata: Any,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        # First, since it runs the pre-hooks, which may change the state dict.
        super()._load_from_state_dict(
            state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs
        )
        names = {prefix + self._state_key(name): name for name in self.table.names}
        unexpected_keys[:] = [key for key in unexpected_keys if key not in names]
        assign = local_metadata.get("assign_to_params_buffers", False)
        for key, name in names.items():
            if key not in state_dict:
                missing_keys.append(key)
                continue
            try:
                load_weight(self.table, name, state_dict[key], assign=assign)
            except (TypeError, ValueError) as error:
                error_msgs.append(printable(f"{key}: {error}"))
        # The state dict may be the weights' own memory, written in a way that shows in no version.
        self.table.refresh()


class SingleTableModule(CachedModule):
    def __init__(self, weights: Source, *, padding_idx: int | None = None, **options: Any) -> None:
        if isinstance(weights, Mapping):
            raise TypeError("weights are several tables; use CachedEmbeddingBagCollection")
        super().__init__(weights, **options)
        (self._name,) = self.table.names
        self.num_embeddings = len(self.table._watch(self._name).rows)
        self.padding_idx = self._checked_padding(padding_idx, self._name)

    @property
    def weight(self) -> Tensor:
        """The stored rows, once all updates have landed. The next lookup sees writes to them."""
        return self._weight(self._name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "weight":
            super().__setattr__(name, value)
            return
        watch = self.table._watch(self._name)
        if not isinstance(value, Tensor) or not watch.is_like(value):
            rows = watch.rows
            raise ValueError(
                f"weight must be a tensor of {tuple(rows.shape)} {rows.dtype} on {rows.device}"
            )
        self.table._replace_weights(self._name, value)

    def update(self, indices: Tensor, rows: Tensor) -> None:
        """Overwrites rows, given as they are stored, in the cache and in the weights."""
        self._write(self.table.update, self._name, indices, rows)

    def accumulate(self, indices: Tensor, deltas: Tensor) -> None:
        self._write(self.table.accumulate, self._name, indices, deltas)

    def _state_key(self, name: str) -> str:
        return "weight"
