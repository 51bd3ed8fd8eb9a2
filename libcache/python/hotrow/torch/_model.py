"""Puts the tables of a whole model behind caches."""

import warnings
from collections.abc import Collection
from typing import Any, TypeVar

from torch import nn

from hotrow.torch._budget import plan_caches
from hotrow.torch._converted import Embedding, TableCache, convert, usage_of, why_unsupported

Model = TypeVar("Model", bound=nn.Module)

#: Keywords of the modules that the model or the budget decides.
_DECIDED = frozenset(
    {"bits", "capacity", "dtype", "include_last_offset", "mode", "padding_idx", "sparse_ids"}
)


def cache_embeddings(
    model: Model, cache_size: int | str, *, skip: Collection[str] = (), **options: Any
) -> Model:
    """Converts the model's `nn.Embedding` and `nn.EmbeddingBag` modules in place, and returns it.

    `cache_size` is for all tables together. `skip` names modules to leave alone, with all that they
    contain. `options`, such as `device` and config keys, are those of `CachedEmbedding`.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be an nn.Module, not {type(model).__name__}")
    if decided := sorted(_DECIDED & options.keys()):
        raise TypeError(f"cache_embeddings does not take {decided}")
    if "config" not in options:
        options.setdefault("max_batch", 1024)  # Each cache has scratch for it, and grows on demand.

    users: dict[tuple[Any, ...], dict[str, Embedding]] = {}
    for name, module in _supported_modules(model, skip).items():
        users.setdefault((id(module.weight), *usage_of(module).items()), {})[name] = module
    firsts = [next(iter(modules.items())) for modules in users.values()]
    sizes = plan_caches([module.weight for _, module in firsts], cache_size)
    caches = []
    for (name, module), size in zip(firsts, sizes, strict=True):
        try:
            caches.append(TableCache(module, options | size))
        except Exception as error:
            error.add_note(f"while caching the module {name!r}; the model is unchanged")
            raise

    # Whatever can fail has been done, so the model is never half changed.
    for modules, cache in zip(users.values(), caches, strict=True):
        for module in modules.values():
            convert(module, cache)
    return model


def _supported_modules(model: nn.Module, skip: Collection[str]) -> dict[str, Embedding]:
    by_name = dict(model.named_modules(remove_duplicate=False))
    skip = [skip] if isinstance(skip, str) else skip
    if unknown := [name for name in skip if name not in by_name]:
        raise ValueError(f"skip names {unknown}, which are not modules of the model")
    skipped = {id(module) for name in skip for module in by_name[name].modules()}
    supported, reasons = {}, []
    for name, module in model.named_modules():
        if not isinstance(module, Embedding) or id(module) in skipped:
            continue
        if reason := why_unsupported(module):
            reasons.append(f"{name or type(module).__name__!r} ({reason})")
        else:
            supported[name] = module
    if reasons:
        warnings.warn(f"hotrow leaves these modules uncached: {', '.join(reasons)}", stacklevel=3)
    elif not supported:
        warnings.warn("the model has no nn.Embedding or nn.EmbeddingBag to cache", stacklevel=3)
    return supported
