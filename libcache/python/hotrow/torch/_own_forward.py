"""Runs a subclass's own `forward`, which expects its weight to be where the model is."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map

if TYPE_CHECKING:
    from hotrow.torch._converted import Converted

#: What needs the table itself and not a copy, besides methods such as `clamp_`.
_ON_THE_TABLE = frozenset(
    {"size", "dim", "numel", "stride", "data_ptr", "detach", "__len__", "__set__", "__setitem__"}
)


def _defaults_of(function: Callable[..., Any]) -> dict[str, Any]:
    return {name: each.default for name, each in inspect.signature(function).parameters.items()}


def _is_in_place(name: str) -> bool:
    return name.endswith("_") and not name.endswith("__")


_EMBEDDING_DEFAULTS = _defaults_of(functional.embedding)
_BAG_DEFAULTS = _defaults_of(functional.embedding_bag)


class _RedirectWeight(TorchFunctionMode):
    """Within a subclass's `forward`, has the weight act as if it had moved with the model."""

    def __init__(self, module: "Converted") -> None:
        super().__init__()
        self.module = module
        #: Each moved copy of a view of the table, with that view, which its writes must reach.
        self.copies: list[tuple[Tensor, Tensor]] = []

    def _moved(self, rows: Tensor) -> Tensor:
        copy = rows.to(self.module._like())
        if copy is not rows and rows._base is not None:
            self.copies.append((copy, rows))
        return copy

    def _on_view(self, func: Any, view: Tensor, args: Any, kwargs: Any) -> Any:
        rest, kwargs = tree_map(lambda arg: to_device(arg, view.device), (args[1:], kwargs))
        result = func(view, *rest, **kwargs)
        if func.__name__ == "__getitem__":
            return self._moved(result)
        return args[0].copy_(view)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        module, kwargs = self.module, kwargs or {}
        weight, like = module.weight, module._like()
        is_bag = isinstance(module, nn.EmbeddingBag)
        if func is (functional.embedding_bag if is_bag else functional.embedding):
            defaults = _BAG_DEFAULTS if is_bag else _EMBEDDING_DEFAULTS
            call = {**defaults, **dict(zip(defaults, args, strict=False)), **kwargs}
            options = module._options()
            if call["weight"] is weight and {name: call[name] for name in options} == options:
                bags = [call["offsets"], call["per_sample_weights"]] if is_bag else []
                return module._look_up(call["input"], *bags)
        elif args and args[0] is weight:
            name = getattr(func, "__name__", "")
            if name == "__get__" and func.__self__ in (Tensor.device, Tensor.dtype, Tensor.is_cuda):
                return func(like)
            if _is_in_place(name) or name in _ON_THE_TABLE or name in ("__get__", "__getitem__"):
                args, kwargs = tree_map(lambda arg: to_device(arg, weight.device), (args, kwargs))
                result = func(*args, **kwargs)
                has_rows = name in ("__get__", "__getitem__") and isinstance(result, Tensor)
                return self._moved(result) if has_rows else result
        for copy, view in self.copies:
            if args and args[0] is copy:
                name = getattr(func, "__name__", "")
                if _is_in_place(name) or name in ("__getitem__", "__setitem__"):
                    return self._on_view(func, view, args, kwargs)
        args, kwargs = tree_map(lambda arg: arg.to(like) if arg is weight else arg, (args, kwargs))
        return func(*args, **kwargs)


def to_device(value: Any, device: torch.device) -> Any:
    return value.to(device) if isinstance(value, Tensor) and value.device != device else value


def redirected(own_forward: Callable[..., Any]) -> Callable[..., Any]:
    def forward(self: "Converted", *args: Any, **kwargs: Any) -> Any:
        if args:  # The ids, which may have been sent to the weight's device.
            args = (to_device(args[0], self._like().device), *args[1:])
        with _RedirectWeight(self):
            return own_forward(self, *args, **kwargs)

    forward.__signature__ = inspect.signature(own_forward)  # type: ignore[attr-defined]
    return forward
