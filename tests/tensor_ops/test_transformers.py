"""The modules that transformers are made of, against twins in plain PyTorch."""

import itertools
from collections import OrderedDict

import pytest
import torch

import tensorad_torch as tad

from .namesakes import plain

DOUBLE = torch.float64


def randomised(module):
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    return module


def results_and_gradients(module, *arguments, **options):
    results = [x for x in module(*arguments, **options) if x is not None]
    total = sum(x.sin().sum() for x in results)
    return results, torch.autograd.grad(total, [*module.parameters()], materialize_grads=True)


def twins(ours, theirs, device):
    ours.to(DOUBLE).load_state_dict(randomised(theirs.to(DOUBLE)).state_dict())
    return ours.to(device), theirs.to(device)


@pytest.mark.filterwarnings("ignore:Support for mismatched")
@pytest.mark.parametrize("batch", [(), (2,)], ids=["unbatched", "batched"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"batch_first": True, "bias": False},
        {"kdim": 3, "vdim": 7},
        {"add_bias_kv": True},
        {"add_zero_attn": True, "add_bias_kv": True, "batch_first": True},
    ],
    ids=str,
)
def test_multi_head_attention_follows_its_namesake(settings, batch, device):
    modules = twins(*(x.MultiheadAttention(6, 3, **settings) for x in (tad.nn, torch.nn)), device)

    def sequence(length, features):
        x = torch.randn(length, *batch, features, dtype=DOUBLE, device=device)
        return x.movedim(0, -2) if settings.get("batch_first") else x

    inputs = sequence(4, 6), sequence(5, modules[0].kdim), sequence(5, modules[0].vdim)
    future = torch.ones(4, 5, device=device).triu(1).bool()
    by_head = torch.randn(6 if batch else 3, 4, 5, dtype=DOUBLE, device=device)
    padding = (torch.arange(5, device=device) == 3).expand(*batch, 5)
    for attn_mask, key_padding_mask, (need_weights, averages) in itertools.product(
        [None, future, by_head],
        [None, padding, padding * by_head[0, 0]],
        [(False, True), (True, True), (True, False)],
    ):
        arguments = (*inputs, key_padding_mask, need_weights, attn_mask, averages)
        torch.testing.assert_close(*(results_and_gradients(x, *arguments) for x in modules))
    for key_padding_mask, need_weights in itertools.product([None, padding], [False, True]):
        arguments = (*inputs, key_padding_mask, need_weights)
        expected = results_and_gradients(modules[1], *arguments, future)
        for mask in (None, future):
            found = results_and_gradients(modules[0], *arguments, mask, is_causal=True)
            torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("need_weights", [False, True])
def test_multi_head_attention_drops_out_in_training_alone(need_weights, device):
    ours, theirs = twins(*(x.MultiheadAttention(6, 3, 1.0) for x in (tad.nn, torch.nn)), device)
    x = torch.randn(4, 2, 6, dtype=DOUBLE, device=device)
    torch.testing.assert_close(
        ours(x, x, x, None, need_weights)[0], ours.out_proj.bias.expand_as(x)
    )
    torch.testing.assert_close(
        *(each.eval()(x, x, x, None, need_weights) for each in (ours, theirs))
    )


class PlainExperts(torch.nn.Module):
    """Every expert runs on every token."""

    def __init__(self, features, hidden, experts, top_k):
        super().__init__()
        nn, self.top_k = torch.nn, top_k
        self.router = nn.Linear(features, experts, bias=False)
        self.experts = nn.ModuleList(
            nn.Sequential(nn.Linear(features, hidden), nn.GELU(), nn.Linear(hidden, features))
            for _ in range(experts)
        )

    def forward(self, x):
        shares = self.router(x).softmax(-1)
        is_chosen = shares >= shares.topk(self.top_k).values[..., -1:]
        gates = shares * is_chosen
        gates = gates / gates.sum(-1, True) if self.top_k > 1 else gates
        result = sum(gates[..., i, None] * expert(x) for i, expert in enumerate(self.experts))
        loads, means = (y.to(x).view(-1, len(self.experts)).mean(0) for y in (is_chosen, shares))
        return result, len(self.experts) * (loads / self.top_k) @ means


@pytest.mark.parametrize("shape", [(6,), (2, 6), (3, 50, 6)], ids=str)
@pytest.mark.parametrize("top_k", [1, 2, 5])
def test_experts_run_on_their_own_tokens_alone(top_k, shape, device):
    settings = 6, 9, 5, top_k
    ours, theirs = twins(tad.nn.MixtureOfExperts(*settings), PlainExperts(*settings), device)
    x, rows = torch.randn(shape, dtype=DOUBLE, device=device), []
    for expert in ours.experts:
        expert.register_forward_hook(lambda _, given, result: rows.append(len(result)))
    torch.testing.assert_close(results_and_gradients(ours, x), results_and_gradients(theirs, x))
    assert sum(rows) == top_k * x.numel() // 6


def test_the_balancing_loss_is_one_for_an_even_load_and_zero_for_none(device):
    layer = tad.nn.MixtureOfExperts(4, 3, 4, 1).to(device)
    torch.nn.init.eye_(layer.router.weight)
    tokens = 50 * torch.eye(4, device=device)
    losses = [layer(x)[1].item() for x in (tokens, tokens[[2, 2, 2]], tokens[:0])]
    assert losses == pytest.approx([1, 4, 0])


class PlainLatentAttention(torch.nn.Module):
    """It makes every key and value, and turns features as complex numbers."""

    def __init__(self, features, heads, latent, depth, rotary):
        super().__init__()
        nn, self.sizes = torch.nn, (heads, latent, depth, rotary)
        self.query = nn.Linear(features, heads * (depth + rotary), bias=False)
        self.compress = nn.Linear(features, latent + rotary, bias=False)
        self.norm = nn.LayerNorm(latent)
        self.key, self.value = (nn.Linear(latent, heads * depth, bias=False) for _ in "kv")
        self.output = nn.Linear(heads * depth, features, bias=False)

    def forward(self, x, key_padding_mask=None):
        heads, latent, depth, rotary = self.sizes
        places = torch.arange(x.shape[1]).to(x)
        angles = places[:, None] * 10000 ** (-torch.arange(0, rotary, 2).to(x) / rotary)

        def turned(y):
            z = torch.complex(y[..., : rotary // 2], y[..., rotary // 2 :]) * (1j * angles).exp()
            return torch.cat([z.real, z.imag], -1)

        def by_head(y):
            return y.unflatten(-1, (heads, -1)).transpose(1, 2)

        query, compressed = by_head(self.query(x)), self.compress(x)
        normed, shared = self.norm(compressed[..., :latent]), turned(compressed[..., latent:])
        scores = query[..., :depth] @ by_head(self.key(normed)).mT
        scores = scores + turned(query[..., depth:]) @ shared[:, None].mT
        hidden = places[:, None] < places
        if key_padding_mask is not None:
            hidden = hidden | key_padding_mask[:, None, None]
        weights = (scores / (depth + rotary) ** 0.5).masked_fill(hidden, -torch.inf).softmax(-1)
        result = (weights @ by_head(self.value(normed))).transpose(1, 2).flatten(2)
        return self.output(result), torch.cat([normed, shared], -1)


@pytest.mark.parametrize("rotary", [0, 4])
@pytest.mark.parametrize("pieces", [[40], [33, 1, 1, 5]], ids=str)
def test_latent_attention_in_pieces_is_attention_over_the_whole(pieces, rotary, device):
    settings = 10, 3, 5, 7, rotary
    ours, theirs = twins(
        tad.nn.MultiheadLatentAttention(*settings), PlainLatentAttention(*settings), device
    )
    x = torch.randn(2, 40, 10, dtype=DOUBLE, device=device)
    padding = torch.arange(1, 81, device=device).view(2, 40) % 7 == 0

    class InPieces(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = ours

        def forward(self, whole, mask):
            results, cache = [], None
            for piece, end in zip(
                whole.split(pieces, 1), itertools.accumulate(pieces), strict=True
            ):
                result, cache = self.layer(piece, cache, None if mask is None else mask[:, :end])
                assert cache.shape == (2, end, 5 + rotary)
                results.append(result)
            return torch.cat(results, 1), cache

    for mask in (None, padding):
        torch.testing.assert_close(
            *(results_and_gradients(y, x, mask) for y in (InPieces(), theirs))
        )


def test_a_layer_that_is_wrapped_or_hooked_is_called(device):
    x = torch.randn(2, 6, 8, device=device)
    latent, pair = tad.nn.MultiheadLatentAttention(8, 2, 4, 4, 2), tad.nn.LayerNormLinear(8, 3)
    latent.value = torch.nn.Sequential(latent.value, torch.nn.Tanh())
    pair.linear.register_forward_hook(lambda _, given, result: 2 * result)
    latent, pair = latent.to(device), pair.to(device)
    torch.testing.assert_close(latent(x[:, 4:], latent(x[:, :4])[1])[0], latent(x)[0][:, 4:])
    torch.testing.assert_close(pair(x), 2 * plain.layer_norm_linear(x, *pair.parameters()))


def test_the_modules_follow_autocast(device):
    x = torch.randn(2, 9, 8, device=device)
    experts, latent = (
        tad.nn.MixtureOfExperts(8, 5, 3, 3),
        tad.nn.MultiheadLatentAttention(8, 2, 4, 4, 2),
    )
    heads = tad.nn.MultiheadAttention(8, 2, batch_first=True, add_bias_kv=True)
    torch.nn.ModuleList([experts, latent, heads]).to(device)

    def results():
        return [
            experts(x)[0],
            *latent(x, latent(x)[1]),
            *heads(x, x, x),
            heads(x, x, x, None, False)[0],
        ]

    with torch.autocast(device, torch.bfloat16):
        found = results()
    torch.testing.assert_close(found, [y.bfloat16() for y in results()], rtol=0.05, atol=0.03)
    sum(y.float().square().sum() for y in found).backward()


X = torch.ones(2, 3, 8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tad.nn.MultiheadAttention(8, 2)(X, X, X[:1]), "with 8, 8 and 8 features"),
        (lambda: tad.nn.MultiheadAttention(8, 2)(X, X[:, :1], X[:, :1]), "length, batch"),
        (lambda: tad.nn.MultiheadAttention(8, 2)(X, X, X, X[..., 0]), r"must have shape \[3, 2\]"),
        (lambda: tad.nn.MultiheadAttention(8, 2)(X, X, X, attn_mask=X), r"\[2, 2\] or \[6, 2, 2\]"),
        (lambda: tad.nn.MixtureOfExperts(8, 4, 2, 3), "top_k must be from 1 to 2"),
        (lambda: tad.nn.MixtureOfExperts(4, 4, 2)(X), r"must be \[\.\.\., 4\]"),
        (lambda: tad.nn.MultiheadLatentAttention(8, 3, 4), "a multiple of num_heads"),
        (lambda: tad.nn.MultiheadLatentAttention(8, 2, 4, rotary_dim=3), "must be even"),
        (lambda: tad.nn.MultiheadLatentAttention(8, 2, 4)(X[0]), r"\[batch, tokens, 8\]"),
        (lambda: tad.nn.MultiheadLatentAttention(8, 2, 4)(X, X), r"cache must be \[2, tokens, 4\]"),
        (lambda: tad.nn.MultiheadLatentAttention(8, 2, 4)(X, None, X[..., 0]), "must be bools"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=rf"^nn\.\w+: .*{message}"):
        call()


class Transformer(torch.nn.Module):
    def __init__(self, nn):
        super().__init__()
        is_ours = nn is tad.nn

        def normed_linear(*sizes):
            layers = OrderedDict(norm=nn.LayerNorm(sizes[0]), linear=nn.Linear(*sizes))
            return nn.LayerNormLinear(*sizes) if is_ours else nn.Sequential(layers)

        self.tokens, self.places = nn.Embedding(8, 16), nn.Embedding(10, 16)
        self.norms = torch.nn.ModuleList(nn.LayerNorm(16) for _ in range(3))
        self.attention = nn.MultiheadAttention(16, 2, batch_first=True)
        self.feed = torch.nn.Sequential(normed_linear(16, 32), nn.GELU(), nn.Linear(32, 16))
        self.latent = (nn.MultiheadLatentAttention if is_ours else PlainLatentAttention)(
            16, 2, 6, 8, 4
        )
        self.experts = (nn.MixtureOfExperts if is_ours else PlainExperts)(16, 16, 3, 2)
        self.head, self.loss = normed_linear(16, 8), nn.CrossEntropyLoss()

    def forward(self, tokens, following):
        places = torch.arange(tokens.shape[1], device=tokens.device)
        x = self.tokens(tokens) + self.places(places)
        y, future = self.norms[0](x), places[:, None] < places
        x = x + self.attention(y, y, y, need_weights=False, attn_mask=future, is_causal=True)[0]
        x = x + self.feed(x)
        x = x + self.latent(self.norms[1](x))[0]
        mixed, balance = self.experts(self.norms[2](x))
        return self.loss(self.head(x + mixed).mT, following) + 0.01 * balance


@pytest.mark.parametrize("is_compiled", [False, True], ids=["eager", "compiled"])
def test_a_transformer_trains_as_its_twin_does(is_compiled, device):
    """It learns to repeat a random pair of tokens."""
    tokens = torch.randint(8, (32, 2), device=device).repeat(1, 5)
    ours, theirs = (Transformer(nn).to(device, DOUBLE) for nn in (tad.nn, torch.nn))
    ours.load_state_dict(theirs.state_dict())

    def losses(model):
        optimiser, history = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9), []
        for _ in range(80):
            optimiser.zero_grad()
            history.append(model(tokens[:, :-1], tokens[:, 1:]))
            history[-1].backward()
            optimiser.step()
        return torch.stack(history).detach()

    expected = losses(theirs)
    assert expected[-1] < expected[0] / 4
    torch.testing.assert_close(
        losses(torch.compile(ours, fullgraph=True) if is_compiled else ours), expected
    )
