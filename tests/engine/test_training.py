"""Layers, optimisers and metrics, against PyTorch's."""

import math

import pytest
import torch
import torch.nn.functional as F

from tensorad_torch import engine

from .tapes import assert_equal, to_engine, to_torch

WIDTHS = (2, 24, 16, 12, 8, 2)


def network(nn, **options):
    activations = (nn.ReLU, nn.ReLU, nn.ReLU, nn.Tanh, nn.Sigmoid)
    pairs = zip(WIDTHS, WIDTHS[1:], activations, strict=False)
    return nn.Sequential(*(x for a, b, f in pairs for x in (nn.Linear(a, b, **options), f())))


def twins(device):
    engine.manual_seed(0)
    ours, theirs = network(engine.nn, device=device), network(torch.nn, dtype=torch.float64)
    theirs.load_state_dict({name: to_torch(x) for name, x in ours.state_dict().items()})
    return ours, theirs


def points():
    x = 2 * torch.rand(500, 2, dtype=torch.float64) - 1
    return x, F.one_hot((x.norm(dim=1) < 0.8).long()).double()


def trainer(library, model, optimiser, x, y):
    def step():
        optimiser.zero_grad()
        loss = library.mse_loss(model(x), y)
        loss.backward()
        optimiser.step()
        return loss

    return step


def test_the_networks_loss_follows_pytorchs_for_2000_epochs(device):
    (ours, theirs), data = twins(device), points()
    settings = {"lr": 0.05, "momentum": 0.9}
    placed = [to_engine(x, device) for x in data]
    step = trainer(engine, ours, engine.optim.SGD(ours.parameters(), **settings), *placed)
    twin_step = trainer(F, theirs, torch.optim.SGD(theirs.parameters(), **settings), *data)
    losses = torch.tensor(
        [[step().item(), twin_step().item()] for _ in range(2000)], dtype=torch.float64
    )
    torch.testing.assert_close(losses[:, 0], losses[:, 1], rtol=1e-9, atol=0)
    assert losses[-1, 0] < 0.05 * losses[0, 0]


OPTIMISERS = [
    ("SGD", {"lr": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.01}),
    ("SGD", {"lr": 0.1, "momentum": 0.8, "nesterov": True}),
    ("AdamW", {}),
    ("AdamW", {"lr": 0.05, "betas": (0.5, 0.9), "eps": 1e-3, "weight_decay": 0.3}),
]


@pytest.mark.sanitizer
@pytest.mark.parametrize(("name", "settings"), OPTIMISERS)
def test_optimisers(name, settings, device, dtype):
    """More parameters than one launch takes, of awkward sizes. Some miss a step."""
    sizes = [0, 1, 3, 1025, 70001, *range(2, 40)]
    theirs = [torch.randn(n, dtype=dtype, requires_grad=True) for n in sizes]
    ours = [to_engine(x, device).requires_grad_() for x in theirs]
    optimisers = (
        getattr(engine.optim, name)(ours, **settings),
        getattr(torch.optim, name)(theirs, **settings),
    )
    for step in range(6):
        for i, (x, y) in enumerate(zip(ours, theirs, strict=True)):
            y.grad = torch.randn_like(y) if (i + step) % 5 else None
            x.grad = to_engine(y.grad, device)
        if step == 3:
            optimisers[0].lr = optimisers[1].param_groups[0]["lr"] = 0.02
        for each in optimisers:
            each.step()
    tolerance = 1e-12 if dtype == torch.float64 else 1e-5
    for x, y in zip(ours, theirs, strict=True):
        assert_equal(x, y.detach(), rtol=tolerance, atol=tolerance)


@pytest.mark.sanitizer
@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
def test_a_step_of_halves_rounds_once(half, device):
    start, gradient = torch.randn(2, 300).to(half)
    ours, theirs = to_engine(start, device).requires_grad_(), start.double().requires_grad_()
    ours.grad, theirs.grad = to_engine(gradient, device), gradient.double()
    engine.optim.AdamW([ours], lr=0.25).step()
    torch.optim.AdamW([theirs], lr=0.25).step()
    assert_equal(ours, theirs.detach().to(half), rtol=torch.finfo(half).eps, atol=1e-6)


def test_training_resumes_from_a_file(device, tmp_path):
    data = [to_engine(x, device) for x in points()]
    models = [network(engine.nn, device=device) for _ in range(2)]
    optimisers = [
        engine.optim.AdamW(x.parameters(), lr) for x, lr in zip(models, (0.01, 0.5), strict=True)
    ]
    first, second = (trainer(engine, *each, *data) for each in zip(models, optimisers, strict=True))
    for _ in range(5):
        first()
    for source, target in (models, optimisers):
        engine.save(tmp_path / "state", source.state_dict())
        target.load_state_dict(engine.load(tmp_path / "state"))
    assert [second().item() for _ in range(5)] == [first().item() for _ in range(5)]


def test_an_optimiser_refuses_the_state_of_other_settings():
    weights = engine.nn.Linear(2, 2).parameters()
    optimiser = engine.optim.AdamW(weights, 0.5)
    with pytest.raises(ValueError, match=r"but the state has .*0\.8"):
        optimiser.load_state_dict(engine.optim.AdamW(weights, betas=(0.8, 0.9)).state_dict())
    with pytest.raises(ValueError, match="lr must be"):
        optimiser.load_state_dict(optimiser.state_dict() | {"lr": engine.tensor(-1.0)})
    assert optimiser.lr == 0.5


@pytest.mark.parametrize("fault", ["missing", "extra", "shape"])
def test_a_state_that_does_not_fit_changes_nothing(fault):
    model = network(engine.nn)
    before = {name: to_torch(x) for name, x in model.state_dict().items()}
    state = {name: engine.ones_like(x) for name, x in model.state_dict().items()}
    if fault == "missing":
        del state["8.weight"]
    else:
        state["8.weight" if fault == "shape" else "9.weight"] = engine.ones(8)
    with pytest.raises(ValueError, match=r"\.weight"):
        model.load_state_dict(state)
    for name, x in model.state_dict().items():
        assert_equal(x, before[name])


def test_the_other_layers(device):
    def layers(nn, softmax, **options):
        linear = nn.Linear(6, 4, False, **options)
        return nn.Sequential(nn.LayerNorm(6, 0.1, **options), linear, nn.GELU(), softmax)

    ours = layers(engine.nn, engine.nn.Softmax(), device=device)
    theirs = layers(torch.nn, torch.nn.Softmax(-1), dtype=torch.float64)
    ours.load_state_dict({name: to_engine(x.normal_()) for name, x in theirs.state_dict().items()})
    x = torch.randn(3, 6, dtype=torch.float64)
    assert_equal(ours(to_engine(x, device)), theirs(x), rtol=1e-12, atol=0)


@pytest.mark.parametrize("scheme", ["he_normal", "he_uniform", "xavier_normal", "xavier_uniform"])
def test_initialisation(scheme, device):
    weight = engine.empty((300, 100, 3), device=device)
    engine.nn.initialise(weight, scheme, 1.5, generator=engine.Generator(1))
    name = scheme.replace("he", "kaiming") + "_"
    like = getattr(torch.nn.init, name)(torch.empty(weight.shape, dtype=torch.float64))
    shares = torch.tensor([0.01, 0.25, 0.75, 0.99], dtype=torch.float64)
    assert_equal(
        to_torch(weight).cpu().quantile(shares), 1.5 * like.quantile(shares), rtol=0.04, atol=0
    )


@pytest.mark.parametrize(("limit", "norm_type"), [(0.5, 2.0), (1e3, 2.0), (0.5, math.inf), (2, 1)])
def test_clipping(limit, norm_type, device):
    theirs = [torch.zeros(n, dtype=torch.float64, requires_grad=True) for n in (3, 50, 4)]
    ours = [to_engine(x, device).requires_grad_() for x in theirs]
    for x, y in zip(ours[:2], theirs, strict=False):
        y.grad = torch.randn_like(y)
        x.grad = to_engine(y.grad, device)
    total = engine.clip_grad_norm_(ours, limit, norm_type)
    assert_equal(
        total, torch.nn.utils.clip_grad_norm_(theirs, limit, norm_type), rtol=1e-12, atol=0
    )
    for x, y in zip(ours[:2], theirs, strict=False):
        assert_equal(x.grad, y.grad, rtol=1e-12, atol=0)


def test_metrics(device):
    scores = engine.eye(4, device=device)[[0, 0, 1, 1, 1, 0]]
    found = engine.classification_metrics(scores, engine.tensor([0, 1, 1, 1, 2, 0], device=device))
    assert found.confusion == [[2, 0, 0, 0], [1, 2, 0, 0], [0, 1, 0, 0], [0, 0, 0, 0]]
    assert found.accuracy == pytest.approx(4 / 6)
    assert found.precision == pytest.approx([2 / 3, 2 / 3, math.nan, math.nan], nan_ok=True)
    assert found.recall == pytest.approx([1, 2 / 3, 0, math.nan], nan_ok=True)
    assert found.f1 == pytest.approx([0.8, 2 / 3, 0, math.nan], nan_ok=True)
    assert found.macro_f1 == pytest.approx((0.8 + 2 / 3) / 3)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x: engine.optim.SGD([x, x]), "listed twice"),
        (lambda x: engine.optim.SGD([x * 2]), "not a floating leaf"),
        (lambda x: engine.optim.SGD([]), "no parameters"),
        (lambda x: engine.optim.SGD([x], lr=-1), "lr must be"),
        (lambda x: engine.optim.SGD([x], nesterov=True), "needs a momentum"),
        (lambda x: engine.optim.AdamW([x], betas=(1, 0.9)), "beta1 must be"),
        (lambda x: engine.clip_grad_norm_([x], math.nan), "max_norm"),
        (lambda x: engine.nn.initialise(x, "he_normal"), "outputs, inputs"),
        (lambda x: engine.nn.Linear(2, 2, scheme="orthogonal"), "scheme must be one of"),
    ],
)
def test_bad_settings(make, message):
    with pytest.raises(ValueError, match=message):
        make(engine.ones(3, requires_grad=True))
