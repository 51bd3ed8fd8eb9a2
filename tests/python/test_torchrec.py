import copy

import pytest
import torch
from torch.testing import assert_close

from hotrow.torch import cache_embeddings

torchrec = pytest.importorskip("torchrec")


def features(device):
    lengths = torch.tensor([2, 0, 1, 0, 0, 0, 3, 1, 4])
    return torchrec.KeyedJaggedTensor(
        ["seen", "bought", "user"], torch.randint(50, (11,)), torch.rand(11), lengths
    ).to(torch.device(device))


def tables(config, dims, **options):
    users = {"name": "users", "num_embeddings": 50, "feature_names": ["user"]}
    products = {"name": "products", "num_embeddings": 5000, "feature_names": ["bought", "seen"]}
    return [
        config(embedding_dim=dims[0], **users),
        config(embedding_dim=dims[1], **products, **options),
    ]


def with_original(collection, device):
    original = copy.deepcopy(collection).to(device)
    cache_embeddings(collection, cache_size="10%", device=device).to(device)
    assert list(collection.state_dict()) == list(original.state_dict())
    return collection, original


@pytest.mark.parametrize("weighted", [False, True])
def test_a_collection_of_bags(device, weighted):
    pooling = torchrec.PoolingType.SUM if weighted else torchrec.PoolingType.MEAN
    configs = tables(torchrec.EmbeddingBagConfig, (4, 12), pooling=pooling)
    collection, original = with_original(torchrec.EmbeddingBagCollection(configs, weighted), device)
    batch = features(device)
    pooled = collection(batch)
    assert isinstance(pooled, torchrec.KeyedTensor)
    assert_close(pooled.to_dict(), original(batch).to_dict())
    assert len(collection.embedding_bags["products"].table.keys()) > 0


def test_a_collection_of_embeddings(device):
    configs = tables(torchrec.EmbeddingConfig, (8, 8))
    collection, original = with_original(torchrec.EmbeddingCollection(configs), device)
    batch = features(device)
    rows = collection(batch)
    for name, expected in original(batch).items():
        assert torch.equal(rows[name].values(), expected.values())
        assert torch.equal(rows[name].lengths(), expected.lengths())
    assert len(collection.embeddings["products"].table.keys()) > 0
