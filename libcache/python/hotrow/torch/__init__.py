"""Modules that replace `nn.Embedding` and `nn.EmbeddingBag` for inference."""

from hotrow.torch._bags import CachedEmbeddingBag
from hotrow.torch._collection import CachedEmbeddingBagCollection
from hotrow.torch._embedding import CachedEmbedding
from hotrow.torch._model import cache_embeddings

__all__ = [
    "CachedEmbedding",
    "CachedEmbeddingBag",
    "CachedEmbeddingBagCollection",
    "cache_embeddings",
]
