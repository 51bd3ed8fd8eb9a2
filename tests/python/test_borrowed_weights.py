"""Whatever PyTorch does to borrowed weights shows in the next lookup."""

import gc
import json
import os
import queue
import random
import socket
import threading
import weakref
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from support import cached, in_child
from torch import nn
from torch.distributed.checkpoint.state_dict import get_model_state_dict, set_model_state_dict

import hotrow
from hotrow.torch import CachedEmbedding, CachedEmbeddingBag, CachedEmbeddingBagCollection

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is (disabled|unavailable)")


def warm(weights, device, **options):
    module = cached(CachedEmbedding, weights, device, **options)
    rows_of(module)
    assert module.table.stats()["resident_rows"] > 0
    return module


def rows_of(module):
    keys = torch.arange(module.num_embeddings)
    return module(keys.cuda() if module.table.engine == "gpu" else keys).cpu()


def saved(tmp_path, weights):
    np.save(tmp_path / "rows.npy", weights.numpy())
    return tmp_path / "rows.npy"


def step(optimizer, parameter, **options):
    parameter.grad = torch.ones_like(parameter)
    optimizer([parameter], lr=0.5, **options).step()


class ThroughData(torch.optim.SGD):
    def step(self):
        for parameter in self.param_groups[0]["params"]:
            parameter.data.sub_(parameter.grad)


def resize_and_fill(head):
    storage = head.weight.untyped_storage()
    size = storage.nbytes()
    storage.resize_(0)
    storage.resize_(size)
    nn.init.ones_(head.weight)


WRITES = {
    "sgd": lambda head: step(torch.optim.SGD, head.weight),
    "foreach": lambda head: step(torch.optim.Adam, head.weight, foreach=True),
    "fused": lambda head: step(torch.optim.Adam, head.weight, fused=True),
    "through data": lambda head: step(ThroughData, head.weight),
    "initialiser": lambda head: nn.init.xavier_uniform_(head.weight),
    "slice": lambda head: head.weight.detach()[3:9].zero_(),
    "load": lambda head: head.load_state_dict({"weight": torch.randn(1000, 16)}),
    "new data": lambda head: setattr(head.weight, "data", torch.randn_like(head.weight)),
    "vector": lambda head: nn.utils.vector_to_parameters(
        torch.randn(16000, device=head.weight.device), head.parameters()
    ),
    "share": lambda head: head.share_memory().weight.detach().add_(1),
    "resize": resize_and_fill,
    "cast": lambda head: step(torch.optim.SGD, head.double().weight),
}


@pytest.mark.parametrize("write", WRITES)
def test_a_tied_parameter_is_followed(device, write):
    for place in {"cpu", device}:
        head = nn.Linear(16, 1000, bias=False, device=place)
        module = warm(head.weight, device)
        table = hotrow.Table(head.weight, capacity=64, engine=module.table.engine)
        keys = torch.arange(32)
        for _ in range(2):
            table.find(keys)
            WRITES[write](head)
            expected = head.weight.detach().float().cpu()
            assert torch.equal(rows_of(module), expected)
            assert torch.equal(table.find(keys), expected[:32])


def test_a_tied_parameter_is_followed_to_the_models_device(device):
    head = nn.Linear(16, 1000, bias=False)
    module = warm(head.weight, device)
    nn.Sequential(module, head).to(device)
    for _ in range(2):
        step(torch.optim.SGD, head.weight, fused=True)
        assert torch.equal(rows_of(module), head.weight.cpu())


def test_a_step_straight_after_a_cast_is_seen(device):
    head = nn.Linear(16, 1000, bias=False)
    module = warm(head.weight, device)
    head.double()
    step(torch.optim.SGD, head.weight, fused=True)
    assert torch.equal(rows_of(module), head.weight.float())


@pytest.mark.parametrize("kind", ["parameter", "data", "tensor", "cast"])
def test_writes_through_the_users_own_data_are_seen(device, kind):
    head = nn.Linear(16, 1000, bias=False)
    tensor = torch.randn(1000, 16) if kind == "tensor" else head.weight
    module = warm(tensor.data if kind == "data" else tensor, device)
    if kind == "cast":
        head.double()
        rows_of(module)
    kept = tensor.data
    for write in [
        lambda: tensor.data.normal_(),
        lambda: tensor.data[:900].add_(1),
        lambda: torch.inference_mode()(lambda: tensor.data.mul_(2))(),
        lambda: kept.zero_(),
    ]:
        write()
        assert torch.equal(rows_of(module), tensor.float())


def test_data_stays_what_it_is_for_autograd_and_subclasses():
    head = nn.Linear(16, 1000, bias=False)
    module = warm(head.weight, "cpu")
    loss = head(torch.ones(16, requires_grad=True)).sum()
    head.weight.data.clamp_(0, 1)
    assert (rows_of(module) >= 0).all()
    loss.backward()
    data = head.weight.data
    assert type(data) is torch.Tensor and data.is_set_to(head.weight) and not data.requires_grad

    class Spy(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            return function

    assert torch.ones(1).as_subclass(Spy).data == torch.Tensor.data.__get__
    assert torch.eye(2).to_sparse().data.is_sparse


@pytest.mark.parametrize("through", ["parameter", "data", "module"])
@pytest.mark.filterwarnings("ignore:Dynamo does not know how to trace")
def test_a_compiled_function_may_write_and_look_up(device, through):
    torch.compiler.reset()
    head = nn.Linear(16, 1000, bias=False)
    module, keys = warm(head.weight, device), torch.arange(1000, device=device)

    @torch.no_grad()
    def step():
        before, ticket = module(keys), module.start(keys)
        weight = module.weight if through == "module" else head.weight
        (weight.data if through == "data" else weight).add_(1)
        return before, module(keys), ticket.wait()

    with pytest.raises(RuntimeError, match="after a write to its weights"):
        torch.compile(step, backend="aot_eager", fullgraph=True)()
    compiled = torch.compile(step, backend="aot_eager")
    for _ in range(2):
        old = head.weight.detach().clone()
        for rows, expected in zip(compiled(), [old, old + 1, old + 1], strict=True):
            assert torch.equal(rows.cpu(), expected)


def test_a_compiled_write_after_a_lookup_is_seen_by_the_next(weights, device):
    module, keys = warm(weights, device), torch.arange(1000, device=device)

    @torch.compile(fullgraph=True)
    def step(new):
        rows = module(keys), module(keys[:500])
        weights.copy_(new)
        return rows

    old, new = weights.clone(), torch.randn(1000, 16)
    assert torch.equal(step(new)[0].cpu(), old)
    assert torch.equal(rows_of(module), new)


def test_reading_a_part_of_a_storage_is_no_write(device):
    weights = torch.randn(1100, 16)[100:].detach()
    module = warm(weights, device)

    @torch.compile(backend="aot_eager", fullgraph=True)
    def step(keys):
        total = weights.sum() + weights.data.sum()
        return total, torch.cond(keys[0] == 0, module, lambda keys: module(keys + 1), (keys,))

    assert torch.equal(step(torch.arange(9, device=device))[1].cpu(), weights[:9])


def test_an_optimizer_is_seen_in_borrowed_data(device):
    head = nn.Linear(16, 1000, bias=False)
    module = warm(head.weight.data, device)
    step(torch.optim.SGD, head.weight)
    assert torch.equal(rows_of(module), head.weight)


@pytest.mark.parametrize("head_first", [False, True])
@pytest.mark.parametrize("assign", [False, True])
def test_a_model_with_tied_weights_loads(device, head_first, assign):
    head = nn.Linear(16, 1000, bias=False)
    module = warm(head.weight, device)
    model = nn.Sequential(*([head, module] if head_first else [module, head]))
    new = torch.randn(1000, 16)
    model.load_state_dict({"0.weight": new, "1.weight": new}, assign=assign)
    assert torch.equal(rows_of(module), new)
    step(torch.optim.SGD, head.weight)
    assert torch.equal(rows_of(module), head.weight)


@pytest.mark.parametrize("source", ["tensor", "array", "file", "inference"])
def test_writes_to_the_modules_own_weight_are_seen(weights, device, tmp_path, source):
    with torch.inference_mode(source == "inference"):
        given = {"array": weights.numpy(), "file": saved(tmp_path, weights)}.get(source)
        module = warm(weights.clone() if given is None else given, device, writable=True)
    module.weight.data.fill_(1)
    assert (rows_of(module) == 1).all()
    module.weight += 1
    assert (rows_of(module) == 2).all()
    module.state_dict()["weight"].add_(1)
    assert (module.table.find(np.arange(1000)) == 3).all()
    module.weight.data = torch.full((1000, 16), 4.0)
    assert (rows_of(module) == 4).all()
    module.weight = nn.Parameter(torch.full((1000, 16), 5.0))
    assert (rows_of(module) == 5).all()
    head = nn.Linear(16, 1000, bias=False)
    head.weight = module.weight
    nn.init.constant_(head.weight, 6)
    assert (rows_of(module) == 6).all()
    with pytest.raises(ValueError, match=r"\(1000, 16\)"):
        module.weight = torch.zeros(3, 16)
    if source == "file":
        module.flush()
        assert (np.load(given) == 6).all()


def test_a_tensor_made_in_inference_mode_is_followed(device):
    with torch.inference_mode():
        head = nn.Linear(16, 1000, bias=False)
        module = warm(head.weight, device)
        head.weight.add_(1)
        assert torch.equal(rows_of(module), head.weight)


def test_refresh_rereads_what_numpy_wrote(weights, device):
    module = warm(weights, device)
    resident = module.table.keys()
    weights.numpy()[:] = 7
    module.table.refresh()
    assert module.table.keys().tolist() == resident.tolist()
    assert (rows_of(module) == 7).all()

    state = module.state_dict()
    state["weight"].numpy()[:] = 8
    module.load_state_dict(state)
    assert (rows_of(module) == 8).all()


@pytest.mark.parametrize("source", ["tensor", "writable", "file", "read-only file"])
def test_distributed_checkpoints(weights, device, tmp_path, source):
    new = torch.randn(1000, 16)
    dcp.save({"weight": new}, checkpoint_id=tmp_path / "new")
    given = saved(tmp_path, weights) if "file" in source else weights.clone()
    module = warm(given, device, writable=source in ("writable", "file"))
    state = module.state_dict()
    dcp.load(state, checkpoint_id=tmp_path / "new")
    if source == "read-only file":
        for _ in range(2):
            with pytest.raises(RuntimeError, match="writable=True"):
                module.load_state_dict(state)
        new = weights
    else:
        module.load_state_dict(state)
    assert torch.equal(rows_of(module), new)
    assert torch.equal(module.weight, new)


def test_a_write_to_a_read_only_file_is_refused(weights, device, tmp_path):
    module = warm(saved(tmp_path, weights), device)
    module.weight.copy_(weights)
    assert torch.equal(rows_of(module), weights)
    module.weight.zero_()
    with pytest.raises(ValueError, match="read-only file"):
        rows_of(module)
    assert torch.equal(rows_of(module), weights)


def test_checkpoint_tools_find_a_collections_weights(weights, device):
    tables = {"user": weights, "item": weights[:50].clone()}
    model = nn.Sequential(cached(CachedEmbeddingBagCollection, tables, device, writable=True))
    state = get_model_state_dict(model)
    set_model_state_dict(model, {key: torch.ones_like(rows) for key, rows in state.items()})
    assert (model(torch.zeros(2, 1, 1, dtype=torch.int64)) == 1).all()


def test_updates_reach_every_cache_over_the_memory(weights, device):
    writer = warm(weights, device, writable=True)
    same, part = warm(weights, device), warm(weights[900:], device)
    both = cached(CachedEmbeddingBagCollection, {"a": weights, "b": weights}, device, writable=True)
    keys = torch.arange(990, 1000, device=device)
    both(keys.expand(2, 10)[..., None])
    writer.update(keys, torch.ones(10, 16, device=device))
    both.accumulate("a", keys, torch.ones(10, 16, device=device))
    assert (both(keys.expand(2, 10)[..., None]) == 2).all()
    writer.load_state_dict({"weight": weights + 1})
    for module, expected in [(writer, weights), (same, weights), (part, weights[900:])]:
        assert torch.equal(rows_of(module), expected)
    assert (weights[990:] == 3).all()


def test_caches_over_one_array_see_each_others_writes(weights, device):
    array = weights.numpy()
    early, writer = warm(array[500:], device), warm(array, device)
    weight = writer.weight
    late, over_tensor = warm(array, device), warm(weights, device)
    for value, write in enumerate([weight.fill_, weights.fill_, array.fill]):
        write(value)
        if write == array.fill:
            writer.table.refresh()
        for module in (early, late, over_tensor, writer):
            assert (rows_of(module) == value).all()


@pytest.mark.parametrize("options", [{}, {"disable_uvm_update": True}])
def test_loading_rows_that_have_sparse_ids(weights, device, options):
    ids = torch.randperm(1000) * 7 - 100
    options = {"sparse_ids": ids, "padding_idx": int(ids.max()), "writable": True, **options}
    module = cached(CachedEmbeddingBag, weights, device, **options)
    module(ids[:, None])
    new = torch.randn(1000, 16)
    module.load_state_dict({"weight": new})
    assert torch.equal(weights, new)
    new[ids.argmax()] = 0
    assert torch.equal(module(ids[:, None]), new)


@pytest.mark.parametrize("source", ["tensor", "from_numpy", "array"])
def test_lookups_go_on_while_another_thread_shares_the_weights(device, source):
    """A multiprocessing.Queue pickles on its own thread, which moves a tensor and frees the old."""
    expected = torch.randn(1 << 14, 64)
    array = expected.numpy().copy()
    given = {"tensor": expected.clone(), "from_numpy": torch.from_numpy(array), "array": array}
    module = warm(given.pop(source), device, writable=True, heuristic="always")
    del array, given
    state = module.state_dict()
    shared = queue.Queue()
    feeder = threading.Thread(
        target=lambda: shared.put(ForkingPickler.loads(ForkingPickler.dumps(state)))
    )
    feeder.start()
    while True:
        done = not feeder.is_alive()
        assert torch.equal(rows_of(module), expected)
        if done:
            break
    received = shared.get_nowait()["weight"]
    assert torch.equal(received, expected)
    module.update(torch.tensor([0]), torch.ones(1, 64))
    assert (module.weight[0] == 1).all()
    assert (received[0] == 1).all() == (source != "array")
    assert module.table.config["heuristic"]["kind"] == "always"


def test_a_server_outlives_a_move_and_a_recording_is_kept(weights, device, tmp_path):
    module = warm(weights, device)
    path = tmp_path / "admin.sock"
    module.table.record(tmp_path / "trace")
    with module.table.serve(path), socket.socket(socket.AF_UNIX) as client:
        with pytest.warns(UserWarning, match="trace"):
            weights.share_memory_()
        client.connect(str(path))
        client.sendall(b"set heuristic.kind never\n")
        assert json.loads(client.makefile().readline())["ok"]
    assert module.table.config["heuristic"]["kind"] == "never"
    assert os.listdir(tmp_path) == ["trace"]


def test_a_storage_that_grows_or_is_freed(weights, device):
    expected = weights.clone()
    module = warm(weights, device)
    weights.resize_(100_000, 16)
    assert torch.equal(rows_of(module), expected)
    weights.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="freed"):
        rows_of(module)


def test_a_hook_on_the_weights_does_not_keep_the_table_alive():
    head = nn.Linear(16, 1000)
    module = cached(CachedEmbedding, head.weight)
    head.weight.owner = module
    alive = weakref.ref(module.table)
    del head, module
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("seed", range(4))
def test_modules_agree_with_pytorch_whatever_is_done_to_the_weights(device, seed):
    dice = random.Random(seed)
    torch.manual_seed(seed)
    spans = [slice(0, 200), slice(0, 200), slice(0, 120), slice(80, 200)]
    ours, theirs = nn.Parameter(torch.randn(200, 8)), nn.Parameter(torch.empty(200, 8))
    theirs.data.copy_(ours)

    def make(span):
        kind = dice.choice([CachedEmbedding, CachedEmbeddingBag])
        return (
            kind(ours.detach()[span], capacity=64, writable=True, device=device),
            nn.Embedding.from_pretrained(theirs.detach()[span]),
        )

    def agree():
        for module, model in pairs:
            keys = torch.randint(model.num_embeddings, (100, 1))
            assert torch.equal(module(keys.to(device)).cpu().view(100, 1, 8), model(keys))

    def check_in_child():
        if device == "cuda":
            with pytest.raises(hotrow.GpuError, match="fork"):
                pairs[0][0](torch.zeros(1, 1, dtype=torch.int64))
            return
        if not ours.is_shared():
            act(dice.choice(["update", "in place", "load"]))
        agree()

    def act(action):
        index = dice.randrange(len(pairs))
        module, model = pairs[index]
        keys, rows = torch.randperm(model.num_embeddings)[:30], torch.randn(30, 8)
        if action == "update":
            module.update(keys.to(device), rows.to(device))
            model.weight[keys] = rows
        elif action == "accumulate":
            module.accumulate(keys.to(device), rows.to(device))
            model.weight[keys] += rows
        elif action == "in place":
            module.weight[keys] = model.weight[keys] = rows
        elif action == "optimizer":
            fused = dice.random() < 0.5
            for parameter in (ours, theirs):
                step(torch.optim.SGD, parameter, fused=fused)
        elif action == "load":
            state = {"weight": torch.randn_like(model.weight)}
            module.load_state_dict(state)
            model.load_state_dict(state)
        elif action == "load in place":
            state, new = module.state_dict(), torch.randn_like(model.weight)
            state["weight"].copy_(new)
            module.load_state_dict(state)
            model.weight.copy_(new)
        elif action == "share" and dice.random() < 0.3:
            module.weight.share_memory_()
        elif action == "replace":
            module.table.close()
            pairs[index] = make(spans[index])
        elif action == "fork":
            in_child(check_in_child)

    pairs = [make(span) for span in spans]
    actions = ["update", "accumulate", "in place", "optimizer", "load", "load in place"]
    for _ in range(60):
        act(dice.choices([*actions, "share", "replace", "fork"], [3] * 6 + [1] * 3)[0])
        agree()
