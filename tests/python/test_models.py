import copy
import io
import itertools

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrizations, prune
from torch.testing import assert_close

from hotrow.torch import cache_embeddings


class Recommender(nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.users = nn.Embedding(5000, 24, padding_idx=1, **options)
        self.items = nn.EmbeddingBag(9000, 7, mode="sum", padding_idx=2, **options)
        self.tags = nn.EmbeddingBag(3, 1, include_last_offset=True)
        self.top = nn.Linear(32, 1)

    def forward(self, ids, factors=None):
        offsets = torch.arange(len(ids) + 1, device=ids.device) * ids.shape[1]
        tags = self.tags(ids.flatten() % 3, offsets)
        items = self.items(ids, per_sample_weights=factors)
        return self.top(torch.cat([self.users(ids[:, 0]), items, tags], 1))


class Scaled(nn.Embedding):
    def forward(self, ids, scale=3):
        return super().forward(ids) * torch.tensor(scale).to(self.weight.device, self.weight.dtype)


class Functional(nn.Embedding):
    def forward(self, ids):
        return functional.embedding(ids + 2, self.weight)


class Indexed(nn.Embedding):
    def forward(self, ids):
        return self.weight[ids] + self.weight[:1] + self.weight.mean(0) / self.weight.shape[1]


class Clamped(nn.Embedding):
    def forward(self, ids):
        with torch.no_grad():
            self.weight.clamp_(-1, 1)
            self.weight *= 2
            self.weight[20:40].add_(3)
            self.weight[40:60][:, 1:][3:] += 2
        self.weight.data[1:20] += 1
        return super().forward(ids)


class WithTable(nn.Embedding):
    table = "users"


class Doubled(nn.EmbeddingBag):
    def forward(self, ids):
        return 2 * nn.EmbeddingBag.forward(self, ids)


@pytest.fixture
def ids():
    return torch.randint(40, (8, 5))


def with_original(model, device="cpu", cache_size="10%"):
    original = copy.deepcopy(model).to(device)
    return cache_embeddings(model, cache_size=cache_size, device=device).to(device), original


def lookups(module):
    module.table.wait()
    stats = module.table.stats()
    return stats["hits"] + stats["misses"]


def test_results_keys_and_memory_stay(device, ids):
    model = Recommender().eval()
    address = model.users.weight.data_ptr()
    model, original = with_original(model, device)
    assert next(model.parameters()).device.type == device
    for where in (device, model.users.weight.device):
        with torch.no_grad():
            assert_close(model(ids.to(where)), original(ids.to(device)))
    assert lookups(model.users) == 2 * len(ids)
    assert model.users.weight.is_cpu and model.users.weight.data_ptr() == address
    assert list(model.state_dict()) == list(original.state_dict())
    assert_close(model.state_dict(), original.state_dict(), check_device=False)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64])
def test_a_cast_changes_the_output_and_leaves_the_table(device, ids, dtype):
    model, original = with_original(nn.Embedding(99, 4), device)
    model.to(dtype).load_state_dict(original.state_dict())
    assert model.weight.dtype == torch.float32 and next(model.parameters()).dtype == dtype
    assert list(model.state_dict()) == ["weight"]
    assert torch.equal(model(ids), original(ids.to(device)).to(dtype))
    assert [name for name, _ in model.to("cpu", torch.float32).named_parameters()] == ["weight"]


@pytest.mark.parametrize("kind", [nn.Embedding, Scaled, Functional, Indexed, Clamped, Doubled])
def test_a_root_module_keeps_its_forward_and_hooks(device, ids, kind):
    module = kind(99, 6)
    module.register_forward_pre_hook(lambda _, args: (args[0] + 1,))
    module.register_forward_hook(lambda _, args, rows: -rows)
    module, original = with_original(module, device)
    assert isinstance(module, kind) and type(type(module)(3, 2)) is kind
    assert_close(module(ids), original(ids.to(device)))
    rows = original.double()(ids.to(device))
    assert_close(module.double()(ids), rows, rtol=1e-5, atol=1e-5)
    assert lookups(module) == (0 if kind is Indexed else 2 * ids.numel())


def test_shared_modules_and_tied_weights_stay_so(device, ids):
    first, second, head = nn.Embedding(99, 4), nn.Embedding(99, 4), nn.Linear(4, 99)
    second.weight = head.weight = first.weight
    model, _ = with_original(nn.ModuleList([first, second, first, head]), device)
    for each in (model, copy.deepcopy(model)):
        assert each[0] is each[2] and each[0].table is each[1].table
        assert each[0].weight is each[1].weight is each[3].weight
        each[1](ids)
        nn.init.normal_(each[3].weight)
        assert torch.equal(each[1](ids), each[3].weight[ids])
        nn.init.normal_(each.half()[3].weight)
        assert torch.equal(each[1](ids), each[3].weight[ids])


@pytest.mark.parametrize("sparse", [False, True])
def test_training_goes_on_as_before(device, ids, sparse):
    models = with_original(Recommender(sparse=sparse), device)
    factors = torch.rand(ids.shape, device=device, requires_grad=True)
    results = []
    for model in models:
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for _ in range(3):
            optimizer.zero_grad()
            factors.grad = None
            model(ids.to(device), factors).square().mean().backward()
            optimizer.step()
        assert model.users.weight.grad.is_sparse == sparse
        results.append((model.state_dict(), factors.grad))
    assert_close(*results, check_device=False)
    assert lookups(models[0].users) == 3 * len(ids)


def test_lookups_follow_the_weight(device, ids):
    module, _ = with_original(nn.Embedding(50, 4), device, "1MiB")
    changes = [
        lambda: module.weight.data.normal_(),
        lambda: module.load_state_dict({"weight": torch.randn(50, 4)}),
        lambda: module.load_state_dict({"weight": torch.randn(50, 4)}, assign=True),
        lambda: setattr(module, "weight", nn.Parameter(torch.randn(60, 8))),
        lambda: setattr(module.weight, "data", torch.randn(70, 8)),
        lambda: module.weight.data.normal_(),
        module.share_memory,
    ]
    for change in changes:
        module(ids)
        change()
        assert torch.equal(module(ids).cpu(), module.weight[ids])


def test_a_weight_that_is_parametrised_later_takes_effect(ids):
    module, original = with_original(nn.Embedding(50, 4))
    for each in (module, original):
        prune.l1_unstructured(each, "weight", amount=0.5)
    assert torch.equal(module(ids), original(ids))


def test_a_model_exports(ids):
    model, original = with_original(nn.Sequential(nn.Embedding(50, 4)))
    assert torch.equal(torch.export.export(model, (ids,)).module()(ids), original(ids))
    assert lookups(model[0]) == ids.numel()


def test_jagged_input(device):
    values, offsets = torch.arange(6, device=device), torch.tensor([0, 1, 1, 6], device=device)
    jagged = torch.nested.nested_tensor_from_jagged(values, offsets)
    bag, original = with_original(nn.EmbeddingBag(9, 4), device)
    assert_close(bag(jagged), original(values, offsets[:-1]))
    embedding, original = with_original(nn.Embedding(9, 4), device)
    assert embedding(jagged).shape[:2] == jagged.shape
    assert_close(embedding(jagged).values(), original(values))


def test_a_model_can_be_saved_whole(ids):
    model, original = with_original(nn.Sequential(Scaled(99, 4)))
    torch.save(model, file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    assert torch.equal(loaded(ids), original(ids))
    assert lookups(loaded[0]) == ids.numel() and lookups(model[0]) == 0


def tied_model():
    model = nn.Sequential(nn.Embedding(99, 4), nn.Linear(4, 99))
    model[1].weight = model[0].weight
    return model


@pytest.mark.parametrize(
    ("make", "whole"),
    [
        (Recommender, True),
        (tied_model, True),
        (lambda: nn.Sequential(Functional(99, 4)), True),
        (lambda: nn.Sequential(Scaled(99, 4)), False),
    ],
)
def test_a_model_compiles(device, ids, make, whole):
    torch.compiler.reset()
    model, original = with_original(make(), device)
    ids = ids.to(device)
    with torch.no_grad():
        assert_close(torch.compile(model, fullgraph=whole, backend="aot_eager")(ids), original(ids))
    assert lookups(next(model.children())) > 0
    torch.compile(model, backend="aot_eager")(ids).sum().backward()
    assert next(model.children()).weight.grad.any()


def test_tables_divide_the_budget_and_small_ones_are_resident(device):
    shapes = [(1, 1), (300, 8), (50_000, 16), (20_000, 64)]
    model = nn.ModuleList(nn.Embedding(*shape) for shape in shapes)
    cache_embeddings(model, cache_size="1MiB", device=device)
    held = [each.table.stats()["capacity"] * each.embedding_dim * 4 for each in model]
    assert 0.8 * 2**20 < sum(held) < 2**20
    for _ in range(3):
        model[1](torch.arange(300))
    assert model[1].table.stats()["misses"] == 300


def test_no_table_is_too_small_for_a_budget():
    for rows, dim, size in itertools.product([1, 17, 10**6], [1, 3], [1, "1%", "2.5 kB"]):
        module = cache_embeddings(nn.Embedding(rows, dim, dtype=torch.half), cache_size=size)
        assert torch.equal(module(torch.tensor(rows - 1)), module.weight[-1])


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Embedding(9, 4, max_norm=1),
        lambda: nn.EmbeddingBag(9, 4, mode="max"),
        lambda: nn.Embedding(9, 4, device="meta"),
        lambda: nn.Embedding(0, 4),
        lambda: WithTable(9, 4),
        lambda: nn.EmbeddingBag(9, 4, dtype=torch.float64),
        lambda: nn.Embedding.from_pretrained(torch.randn(4, 9).T),
        lambda: parametrizations.weight_norm(nn.Embedding(9, 4)),
        lambda: prune.identity(nn.Embedding(9, 4), "weight"),
    ],
)
def test_unsupported_modules_are_named_and_left_alone(make):
    model = nn.ModuleDict({"odd": make(), "plain": nn.Embedding(9, 4), "kept": nn.Embedding(9, 4)})
    kind = type(model["odd"])
    with pytest.warns(UserWarning, match="uncached: 'odd'"):
        cache_embeddings(model, cache_size="1MiB", skip=["kept"])
    assert type(model["odd"]) is kind and type(model["kept"]) is nn.Embedding
    assert model["plain"].table.stats()["capacity"] == 16


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cache_size": "lots"}, "cache_size"),
        ({"cache_size": 0.1}, "cache_size"),
        ({"cache_size": "1MiB", "skip": ["nobody"]}, "nobody"),
        ({"cache_size": "1MiB"}, "module '1'"),
    ],
)
def test_a_failure_leaves_the_model_unchanged(options, message):
    model = nn.Sequential(nn.Embedding(9, 4), nn.Embedding(1, 2**18 + 1))
    with pytest.raises(ValueError, match=message):
        cache_embeddings(model, **options)
    assert type(model[0]) is nn.Embedding and type(model[0].weight) is nn.Parameter


@pytest.mark.parametrize("family", ["gpt2", "llama", "bart"])
def test_hugging_face_models(device, ids, family, tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"vocab_size": 99, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    tokens = {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
    auto = transformers.AutoModelForCausalLM
    if family == "bart":
        auto = transformers.AutoModelForSeq2SeqLM
        sizes |= {"decoder_layers": 1, "decoder_attention_heads": 2, "scale_embedding": True}
    config = transformers.AutoConfig.for_model(family, **sizes, **tokens)
    model, original = with_original(auto.from_config(config).eval(), device)

    def generate(model):
        return model.generate(ids.to(model.device), max_new_tokens=4, do_sample=False).cpu()

    model.tie_weights()
    is_tied = model.get_output_embeddings().weight is model.get_input_embeddings().weight
    assert is_tied == (family != "llama") and model.device.type == device
    assert torch.equal(generate(model), generate(original))
    assert lookups(model.get_input_embeddings()) > 0
    model.save_pretrained(tmp_path)
    saved = auto.from_pretrained(tmp_path).state_dict()
    assert_close(saved, original.state_dict(), check_device=False)
