"""A model's own `nn.Embedding` or `nn.EmbeddingBag`, once it looks its rows up in a cache.

The module stays the same object with the same parameter, and only its class changes, as with
`torch.nn.utils.parametrize`. So hooks, ties and references to it need no care.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.compiler import is_compiling, is_dynamo_compiling
from torch.nn import functional

from hotrow import Table
from hotrow._watch import Weight
from hotrow.torch._bags import CachedEmbeddingBag
from hotrow.torch._embedding import CachedEmbedding
from hotrow.torch._own_forward import redirected, to_device

Embedding = nn.Embedding | nn.EmbeddingBag

_CPU = torch.device("cpu")
_DTYPES = (torch.float32, torch.float16, torch.bfloat16)

#: The name of an empty parameter that is moved and cast in place of the table. It comes first,
#: since `next(model.parameters())` is the usual way to ask for a model's device and dtype.
_PLACEMENT = "_placement"


def usage_of(module: Any) -> dict[str, Any]:
    """The module's options that its cache is made for."""
    if not isinstance(module, nn.EmbeddingBag):
        return {"max_norm": module.max_norm}
    return {
        "max_norm": module.max_norm,
        "mode": module.mode,
        "padding_idx": module.padding_idx,
        "include_last_offset": module.include_last_offset,
    }


def why_unsupported(module: Embedding) -> str | None:
    weight = module._parameters.get("weight")
    if weight is None:
        return "its weight is parametrised, pruned or otherwise not a parameter"
    if type(weight) not in (nn.Parameter, Weight) or weight.layout != torch.strided:
        return f"its weight is a {type(weight).__name__} of layout {weight.layout}"
    if weight.device.type not in ("cpu", "cuda"):
        return f"its weight is on the {weight.device.type} device"
    if weight.dtype not in _DTYPES:
        return f"its weight is of {weight.dtype}"
    if weight.dim() != 2 or weight.numel() == 0:
        return f"its weight has the shape {tuple(weight.shape)}"
    if not weight[0].is_contiguous() or (len(weight) > 1 and weight.stride(0) < weight.shape[1]):
        return "its rows are not contiguous"
    if module.max_norm is not None:
        return "max_norm rewrites rows"
    if isinstance(module, nn.EmbeddingBag) and module.mode == "max":
        return "mode='max'"
    if "forward" in vars(module):
        return "its forward was replaced on the instance"
    taken = [] if isinstance(module, Converted) else _ADDED_NAMES.intersection(dir(module))
    if taken:
        return f"it has its own {sorted(taken)}"
    return None


class TableCache:
    """The cache of one weight, for all the modules that use it alike."""

    def __init__(self, module: Any, options: Mapping[str, Any]) -> None:
        self.weight, self.usage, self.options = module.weight, usage_of(module), options
        self.open()

    def open(self) -> None:
        kind = CachedEmbeddingBag if "mode" in self.usage else CachedEmbedding
        self.module = kind(self.weight, **self.usage, **self.options)
        self.shape = tuple(self.weight.shape)
        table = self.module.table
        gpu = table.config["device_id"]
        self.device = torch.device(f"cuda:{gpu}" if table.engine == "gpu" else "cpu")

    def __getstate__(self) -> dict[str, Any]:
        return {"weight": self.weight, "usage": self.usage, "options": self.options}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy opens a cache of its own, over the copy of the weight."""
        vars(self).update(state)
        self.open()
        self.watch_data()

    def watch_data(self) -> None:
        """Lets the cache see writes through `weight.data`."""
        self.weight.__class__ = Weight

    def look_up(self, like: Tensor, input: Tensor, *bags: Tensor | None) -> Tensor:
        """The result has the device and dtype of `like`."""
        device = self.device if like.is_cuda else _CPU
        dtype = like.dtype if like.dtype in _DTYPES else torch.float32
        if self.module.dtype != dtype:
            self.module.dtype = dtype
        moved = [to_device(tensor, device) for tensor in (input, *bags)]
        rows = to_device(self.module.forward(*moved), like.device)
        return rows if dtype == like.dtype else rows.to(like.dtype)  # type: ignore[no-any-return]


class _LookupWithGradients(torch.autograd.Function):
    """Rows come from the cache. Gradients come from PyTorch's own lookup, where the table lies."""

    @staticmethod
    def forward(ctx: Any, module: "Converted", weight: Tensor, *arguments: Tensor | None) -> Tensor:
        ctx.module, ctx.weight = module, weight
        ctx.save_for_backward(*arguments)
        return module._table_cache.look_up(module._like(), *arguments)  # type: ignore[arg-type]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        needed = ctx.needs_input_grad[1:]
        given = [ctx.weight, *ctx.saved_tensors]
        leaves = [
            None if tensor is None else tensor.detach().requires_grad_(needs)
            for tensor, needs in zip(given, needed, strict=True)
        ]
        with torch.enable_grad():
            rows = ctx.module._uncached(*leaves)
        wanted = [leaf for leaf in leaves if leaf is not None and leaf.requires_grad]
        found = iter(torch.autograd.grad(rows, wanted, gradient.to(rows)))
        return None, *(next(found) if needs else None for needs in needed)


class Converted(nn.Module):
    """Comes before the module's own class."""

    weight: Tensor
    _table_cache: TableCache
    _original: type[nn.Module]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """`type(module)(...)` makes an ordinary module."""
        self.__class__ = self._original  # type: ignore[assignment]
        type(self).__init__(self, *args, **kwargs)

    @property
    def table(self) -> Table:
        """The cache, with its stats, settings and admin server."""
        self._follow_weight()
        return self._table_cache.module.table

    def _like(self) -> Tensor:
        """A tensor of the device and dtype that the model has been given."""
        placement = self._parameters.get(_PLACEMENT)
        return self.weight if placement is None else placement

    def _options(self) -> dict[str, Any]:
        """The keywords of PyTorch's function for this module."""
        names = ("padding_idx", "scale_grad_by_freq", "sparse")
        return {**usage_of(self), **{name: getattr(self, name) for name in names}}

    def _follow_weight(self) -> bool:
        """Makes a new cache if the weight or an option has changed. False if there can be none."""
        cache, weight = self._table_cache, self.weight
        is_exporting = is_compiling() and not is_dynamo_compiling()  # Then `weight` is a stand-in.
        if (weight is not cache.weight and not is_exporting) or usage_of(self) != cache.usage:
            if why_unsupported(self):  # type: ignore[arg-type]
                return False
            convert(self, TableCache(self, cache.options))
        elif cache.shape != tuple(weight.shape):
            cache.open()
        return True

    def register_parameter(self, name: str, param: nn.Parameter | None) -> None:
        super().register_parameter(name, param)
        if name == "weight":
            self._follow_weight()  # At once, to let go of the old table.

    def _look_up(self, input: Tensor, *bags: Tensor | None) -> Tensor:
        if input.is_nested:
            return self._look_up_jagged(input, *bags)
        if not self._follow_weight():
            return self._uncached(self.weight, input, *bags).to(self._like())
        if torch.is_grad_enabled() and any(
            tensor is not None and tensor.requires_grad for tensor in (self.weight, *bags)
        ):
            rows: Tensor = _LookupWithGradients.apply(self, self.weight, input, *bags)  # type: ignore[no-untyped-call]
            return rows
        return self._table_cache.look_up(self._like(), input, *bags)

    def _look_up_jagged(self, input: Any, *bags: Any) -> Tensor:
        if not bags:
            rows = self._look_up(input.values())
            offsets, lengths = (
                to_device(x, rows.device) for x in (input.offsets(), input.lengths())
            )
            return torch.nested.nested_tensor_from_jagged(rows, offsets, lengths)
        offsets = input.offsets() if self.include_last_offset else input.offsets()[:-1]
        return self._look_up(input.values(), offsets, None if bags[1] is None else bags[1].values())

    def _uncached(self, weight: Tensor, input: Tensor, *bags: Tensor | None) -> Tensor:
        input = input.to(weight.device)
        if not bags:
            return functional.embedding(input, weight, **self._options())
        offsets, factors = to_device(bags[0], weight.device), bags[1]
        factors = None if factors is None else factors.to(weight)
        return functional.embedding_bag(
            input, weight, offsets, per_sample_weights=factors, **self._options()
        )

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        weight = self.weight
        with torch.no_grad():
            target = fn(self._like().new_empty(0))
        self._parameters.pop(_PLACEMENT, None)
        stays = (target.device, target.dtype) == (weight.device, weight.dtype)
        if stays or "weight" not in self._parameters:  # It may have been parametrised since.
            super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
            return self
        self._parameters["weight"] = None
        try:
            super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        finally:
            self._parameters["weight"] = weight  # type: ignore[assignment]
            placement = nn.Parameter(target, requires_grad=False)
            self._parameters = {_PLACEMENT: placement, **self._parameters}
        return self

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        destination.pop(prefix + _PLACEMENT, None)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        if _PLACEMENT in self._parameters:
            state_dict[prefix + _PLACEMENT] = self._like()  # PyTorch gives each module a copy.
        super()._load_from_state_dict(state_dict, prefix, *rest)
        # The state dict may be the weight's own memory, written in a way that shows in no version.
        self.table.refresh()

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        """Pickle cannot find a class that was made at run time by its name."""
        return _new_converted, (self._original,), self.__getstate__()  # type: ignore[no-untyped-call]


_ADDED_NAMES = {*vars(Converted), "_table_cache", "_original", _PLACEMENT} - {*dir(nn.Module)}


def _forward_rows(self: Converted, input: Tensor) -> Tensor:
    return self._look_up(input)


def _forward_bags(
    self: Converted,
    input: Tensor,
    offsets: Tensor | None = None,
    per_sample_weights: Tensor | None = None,
) -> Tensor:
    return self._look_up(input, offsets, per_sample_weights)


@functools.cache
def _converted_class(original: Any) -> type[Converted]:
    stock = {nn.Embedding.forward: _forward_rows, nn.EmbeddingBag.forward: _forward_bags}
    members = {
        "forward": stock.get(original.forward) or redirected(original.forward),
        "_original": original,
        "__module__": "torch.nn",  # Which makes it a leaf for torch.fx.
    }
    return type(f"Cached{original.__name__}", (Converted, original), members)


def _new_converted(original: type) -> Converted:
    return object.__new__(_converted_class(original))


def convert(module: nn.Module, cache: TableCache) -> None:
    if not isinstance(module, Converted):
        module.__class__ = _converted_class(type(module))  # type: ignore[arg-type]
    vars(module)["_table_cache"] = cache
    cache.watch_data()
