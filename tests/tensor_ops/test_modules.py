"""The modules that are one op each, against their namesakes."""

import pytest
import torch

import tensorad_torch as tad

from .namesakes import plain

OF_TRANSFORMERS = {
    "LayerNormLinear",
    "MixtureOfExperts",
    "MultiheadAttention",
    "MultiheadLatentAttention",
}
MODULES = [
    *((name, {}) for name in ("ReLU", "Sigmoid", "Tanh")),
    ("GELU", {"approximate": "tanh"}),
    ("Softmax", {"dim": 1}),
    ("LogSoftmax", {"dim": -1}),
    ("LayerNorm", {"normalized_shape": (3, 4), "bias": False}),
    ("Linear", {"in_features": 4, "out_features": 5}),
    ("BatchNorm1d", {"num_features": 3}),
    ("BatchNorm1d", {"num_features": 3, "track_running_stats": False}),
    ("BatchNorm2d", {"num_features": 3, "momentum": None}),
    ("BatchNorm3d", {"num_features": 3, "affine": False}),
    ("Conv1d", {"in_channels": 3, "out_channels": 2, "kernel_size": 2, "padding": "same"}),
    (
        "Conv1d",
        {
            "in_channels": 3,
            "out_channels": 2,
            "kernel_size": 3,
            "padding": 2,
            "padding_mode": "circular",
        },
    ),
    ("Conv2d", {"in_channels": 3, "out_channels": 6, "kernel_size": (3, 1), "groups": 3}),
    (
        "Conv2d",
        {
            "in_channels": 3,
            "out_channels": 7,
            "kernel_size": 2,
            "padding": "same",
            "padding_mode": "reflect",
        },
    ),
    ("AvgPool1d", {"kernel_size": 3, "padding": 1, "count_include_pad": False}),
    ("MaxPool1d", {"kernel_size": 3, "ceil_mode": True, "return_indices": True}),
    ("Embedding", {"num_embeddings": 5, "embedding_dim": 2, "padding_idx": 1}),
    ("MSELoss", {"reduction": "sum"}),
    ("BCEWithLogitsLoss", {"pos_weight": torch.tensor([0.5, 3, 1, 2])}),
    ("CrossEntropyLoss", {"weight": torch.tensor([2, 0.5, 1]), "label_smoothing": 0.1}),
]


@pytest.mark.filterwarnings("ignore:Using padding=")
@pytest.mark.parametrize(("name", "options"), MODULES, ids=[x[0] for x in MODULES])
def test_a_module_takes_its_namesakes_state_and_follows_it(name, options, device):
    assert {x[0] for x in MODULES} == set(tad.nn.__all__) - OF_TRANSFORMERS
    ours, theirs = (getattr(x, name)(**options).to(device) for x in (tad.nn, torch.nn))
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter)
    ours.load_state_dict(theirs.state_dict())
    shape = {"2d": (2, 3, 4, 2), "3d": (2, 3, 4, 2, 2)}.get(name[-2:], (2, 3, 4))
    for is_training in (True, True, False):
        inputs = torch.rand(1 + name.endswith("Loss"), *shape, device=device)
        inputs = (5 * inputs).long() if name == "Embedding" else inputs
        torch.testing.assert_close(*(x.train(is_training)(*inputs) for x in (ours, theirs)))
        torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize("is_compiled", [False, True], ids=["eager", "compiled"])
def test_a_model_trains_as_its_twin_does(is_compiled, device):
    x = torch.randn(64, 6, dtype=torch.float64, device=device)
    target = (x[:, :3] * x[:, 3:]).argmax(1)

    def losses(nn, library, compiles):
        torch.manual_seed(0)
        layers = [
            *(nn.Linear(6, 16), nn.BatchNorm1d(16), nn.GELU(), torch.nn.Unflatten(1, (2, 8))),
            *(nn.Conv1d(2, 4, 3, padding="same"), nn.MaxPool1d(2), torch.nn.Flatten()),
            *(nn.LayerNorm(16), nn.Tanh(), nn.Linear(16, 3)),
        ]
        model = torch.nn.Sequential(*layers).to(x)

        def loss():
            logits = model(x)
            penalty = library.mul(library.mean(library.logsumexp(logits, 1)), 0.01)
            return library.add(library.cross_entropy(logits, target, label_smoothing=0.1), penalty)

        step = torch.compile(loss, fullgraph=True) if compiles else loss
        optimiser, history = torch.optim.SGD(model.parameters(), 0.2, momentum=0.9), []
        for _ in range(60):
            optimiser.zero_grad()
            history.append(step())
            history[-1].backward()
            library.clip_grad_norm_(model.parameters(), 0.5)
            optimiser.step()
        return torch.stack(history).detach(), model.state_dict()

    expected = losses(torch.nn, plain, False)
    assert expected[0][-1] < expected[0][0] / 2
    torch.testing.assert_close(losses(tad.nn, tad.ops, is_compiled), expected)
