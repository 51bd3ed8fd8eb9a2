import argparse
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from support import cached

from hotrow.torch import CachedEmbedding, CachedEmbeddingBagCollection

IDS = torch.tensor([[0, 999], [5, 5]])


def save_sharded(tensors, path):
    shards = {name: f"{number}.safetensors" for number, name in enumerate(tensors)}
    for name, shard in shards.items():
        save_file({name: tensors[name]}, path.parent / shard)
    path.write_text(json.dumps({"weight_map": shards}))


def save_folder(tensors, path):
    path.mkdir()
    save_sharded(tensors, path / "model.safetensors.index.json")


def save_npz(tensors, path):
    with path.open("wb") as file:
        np.savez_compressed(file, **{name: rows.numpy() for name, rows in tensors.items()})


def save_nested(tensors, path):
    torch.save({"epoch": 3, "state_dict": tensors}, path)


def save_unzipped(tensors, path):
    torch.save(tensors, path, _use_new_zipfile_serialization=False)


MAPPED = [save_file, save_sharded, save_folder, torch.save, save_nested]
ALL = [*MAPPED, save_npz, save_unzipped]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "checkpoint"


@pytest.mark.parametrize("save", ALL)
def test_a_key_chooses_the_tensor(device, weights, path, save):
    save({"users.weight": -weights, "items.weight": weights}, path)
    module = cached(CachedEmbedding, path, device, key="items.weight")
    assert torch.equal(module(IDS.to(device)).cpu(), weights[IDS])
    for key in (None, "item.weight", "weight"):
        with pytest.raises(ValueError, match=r"(?=.*users\.weight)(?=.*items\.weight)"):
            cached(CachedEmbedding, path, key=key)


@pytest.mark.parametrize("save", MAPPED)
def test_bfloat16_is_mapped_and_a_lone_tensor_needs_no_key(device, weights, path, save):
    save({"items.weight": weights.bfloat16()}, path)
    module = cached(CachedEmbedding, str(path), device)
    assert torch.equal(module(IDS.to(device)).cpu(), weights.bfloat16()[IDS])
    maps = Path("/proc/self/maps").read_text().splitlines()
    spans = [line.split()[0].split("-") for line in maps if str(path.parent) in line]
    assert any(int(start, 16) <= module.weight.data_ptr() < int(end, 16) for start, end in spans)


def test_a_collection_takes_a_key_for_each_table(weights, path):
    save_file({"a.weight": weights, "b.weight": -weights}, path)
    keys = {"a": "a.weight", "b": "b.weight"}
    module = cached(CachedEmbeddingBagCollection, dict.fromkeys(keys, path), key=keys, mode="sum")
    torch.testing.assert_close(module({"b": IDS})["b"], -weights[IDS].sum(1))


def test_a_key_that_fits_two_tensors_is_refused(weights, path):
    torch.save({"model": {"w": weights}, "ema": {"w": -weights}}, path)
    with pytest.raises(ValueError, match=r"model\.w.*ema\.w"):
        cached(CachedEmbedding, path, key="w")
    assert torch.equal(cached(CachedEmbedding, path, key="ema.w")(IDS), -weights[IDS])


@pytest.mark.parametrize("save", [torch.save, save_npz])
def test_a_tensor_that_is_stored_by_column(weights, path, save):
    save({"w": weights.T.contiguous().T}, path)
    assert torch.equal(cached(CachedEmbedding, path)(IDS), weights[IDS])


def test_quantised_rows_need_their_width(weights, path):
    save_file({"w": torch.ops.quantized.embedding_bag_byte_prepack(weights)}, path)
    with pytest.raises(ValueError, match="give embedding_dim"):
        cached(CachedEmbedding, path, bits=8)
    with pytest.raises(ValueError, match="embedding_dim is 8"):
        cached(CachedEmbedding, path, bits=8, embedding_dim=8)
    module = cached(CachedEmbedding, path, bits=8, embedding_dim=16)
    torch.testing.assert_close(module(IDS), weights[IDS], atol=0.02, rtol=0)


@pytest.mark.parametrize(
    ("contents", "options", "message"),
    [
        (torch.zeros(4), {}, "2 axes"),
        (torch.zeros(4, 4).to(torch.float8_e4m3fn), {}, "float8"),
        (torch.zeros(4, 4), {"writable": True}, "written back"),
        (argparse.Namespace(), {}, "more than tensors"),
    ],
)
def test_what_cannot_be_served_is_refused(path, contents, options, message):
    torch.save(contents, path)
    with pytest.raises(ValueError, match=message):
        cached(CachedEmbedding, path, **options)


@pytest.mark.parametrize("save", [save_file, torch.save, save_npz])
def test_a_file_that_is_cut_short_is_named(weights, path, save):
    save({"w": weights}, path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(ValueError, match="checkpoint is damaged"):
        cached(CachedEmbedding, path)


def test_a_key_is_never_ignored(weights, path):
    with pytest.raises(ValueError, match="key needs"):
        cached(CachedEmbedding, weights, key="w")
    torch.save({"w": weights}, path)
    with pytest.raises(ValueError, match="no weights"):
        cached(CachedEmbeddingBagCollection, {"a": path}, key={"b": "w"})


def test_an_index_reaches_only_its_own_folder(path):
    path.write_text(json.dumps({"weight_map": {"w": "../other.safetensors"}}))
    with pytest.raises(ValueError, match="outside its folder"):
        cached(CachedEmbedding, path)
