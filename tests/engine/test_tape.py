"""What the tape does besides its rules: accumulation, modes, users' functions and misuse."""

import math
import threading
import weakref

import pytest
import torch

from tensorad_torch import engine

from .tapes import assert_equal, assert_same_derivatives, to_engine


def leaf(*values, device="cpu"):
    return engine.tensor(values, "float64", device, requires_grad=True)


def test_gradients_add_up_and_share_no_memory(device):
    a, b = leaf(1, 2, device=device), leaf(3, 4, device=device)
    seed = engine.ones(2, device=device)
    (a + b).backward(seed)
    (a * a).sum().backward()
    assert (a.grad.tolist(), b.grad.tolist(), seed.tolist()) == ([3, 5], [1, 1], [1, 1])


def test_only_the_ancestors_that_lead_to_an_input_run():
    a, b = leaf(1), leaf(2)
    unrelated = engine.tanh(a)
    loss = engine.exp(a) + engine.sin(b)
    applied = engine.rules_applied_by(lambda: engine.grad(loss, [a]))
    assert {x.lstrip("_") for x in applied} == {"add", "exp"}
    assert unrelated.requires_grad
    assert a.grad is None


def test_an_inner_tensor_may_be_an_input():
    x = leaf(2)
    y = x * x
    assert [g.item() for g in engine.grad(y * y * x, [y, x])] == [16, 80]


def test_an_unused_input():
    a, b = leaf(1), leaf(2)
    with pytest.raises(ValueError, match="no output depends on input 1"):
        engine.grad(2 * a, [a, b])
    assert engine.grad(2 * a, [a, b], allow_unused=True)[1] is None


def test_no_grad_belongs_to_its_thread():
    x, seen = leaf(1), []
    with engine.no_grad():
        thread = threading.Thread(target=lambda: seen.append((2 * x).requires_grad))
        thread.start()
        thread.join()
        with engine.grad_mode(True):
            seen.append(x[0].requires_grad)
        seen.append((2 * x).requires_grad)
    assert seen == [True, True, False]
    assert engine.is_grad_enabled()


def test_hessian_vector_product(device):
    def loss(library, x, w):
        return library.logsumexp(library.tanh(w @ x), 0)

    values, vectors = ((torch.randn(3).double(), torch.randn(4, 3).double()) for _ in range(2))
    leaves = [to_engine(x, device).requires_grad_() for x in values]
    placed = [to_engine(x, device) for x in vectors]
    found = engine.hessian_vector_product(loss(engine, *leaves), leaves, placed)
    _, expected = torch.autograd.functional.hvp(lambda *x: loss(torch, *x), values, vectors)
    for x, y in zip(found, expected, strict=True):
        assert_equal(x, y, rtol=1e-10, atol=0)


def test_a_freed_graph_raises():
    x = leaf(0)
    y = engine.exp(x)
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(ValueError, match=r"freed at .*exp"):
        y.backward()
    assert x.grad.item() == 2


def stepped(x, y):
    x.grad = engine.ones_like(x)
    engine.optim.SGD([x]).step()


@pytest.mark.parametrize(
    "change",
    [
        lambda x, y: x.add_(1),
        lambda x, y: x[::-1][0].mul_(2),
        lambda x, y: x.detach().copy_(0),
        lambda x, y: y.__setitem__(0, 5),
        stepped,
    ],
)
def test_a_changed_tensor_raises(change, device):
    x = leaf(1, 2, device=device)
    y = engine.exp(engine.sin(x))
    loss = y.sum()
    with engine.no_grad():
        change(x, y)
    with pytest.raises(ValueError, match="changed in place"):
        loss.backward()


def test_a_write_that_would_lose_history_raises():
    x, plain = leaf(1, 2), engine.zeros(2)
    for write in (lambda: x.add_(1), lambda: plain.copy_(x), lambda: plain.__setitem__(0, x[1])):
        with pytest.raises(NotImplementedError, match="in place"):
            write()
    assert (x.tolist(), plain.tolist()) == ([1, 2], [0, 0])


def test_augmented_assignment():
    x, total = leaf(1, 2), engine.zeros(2)
    total += x * x
    total.sum().backward()
    before = x
    with engine.no_grad():
        x -= 0.25 * x.grad
    assert x is before
    assert x.tolist() == [0.5, 1]


def test_one_no_grad_may_serve_two_threads():
    block, entered, may_leave, modes = engine.no_grad(), threading.Event(), threading.Event(), []

    def inside_another():
        with engine.no_grad(), block:
            entered.set()
            may_leave.wait()
            modes.append(engine.is_grad_enabled())

    other = threading.Thread(target=inside_another)
    with block:
        other.start()
        entered.wait()
    modes.append(engine.is_grad_enabled())
    may_leave.set()
    other.join()
    assert modes == [True, False]


def test_the_hessian_by_an_unused_input_is_zero():
    x, unused = leaf(2), leaf(1)
    products = engine.hessian_vector_product(x**3, [x, unused], [engine.ones(1)] * 2)
    assert [each.item() for each in products] == [12, 0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: (2 * x).backward(), "needs a gradient of that shape"),
        (lambda x: (2 * x).backward(engine.ones(3)), "its output's shape"),
        (lambda x: x.detach().sum().backward(), "the output has no gradient"),
        (lambda x: (2 * x).grad, "only a leaf"),
        (lambda x: engine.grad(x.sum(), [x.detach()]), "does not require"),
        (lambda x: setattr(x, "grad", engine.ones(3)), "of shape"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(ValueError, match=message):
        call(leaf(1, 2))


def test_anomaly_mode_names_the_op(device):
    x = leaf(0, device=device)
    with engine.detect_anomaly():
        with pytest.raises(ValueError, match=r"log.* NaN"):
            engine.log(x - 1)
        with pytest.raises(ValueError, match=r"black_scholes.* NaN"):
            engine.options.black_scholes(100, 100, 1, 0, x - 1)
        loss = 0 * engine.sqrt(x)
        with pytest.raises(ValueError, match=r"gradient of .*sqrt.* NaN"):
            loss.backward()
    assert math.isnan(engine.log(x - 1).item())


def test_the_graph_as_graphviz():
    x = leaf(1, 2)
    y = engine.exp(x)
    text = engine.to_dot((y * y).sum(), {'the "x"': x})
    assert text.startswith("digraph")
    assert (text.count("exp"), text.count(r"the \"x\"")) == (1, 1)
    assert text.count("->") == 5


def cube(slope=3, **options):
    return engine.Function(
        "cube", lambda x: x**3, lambda c: slope * c.inputs[0] ** 2 * c.grad_outputs[0], **options
    )


def test_a_users_function(device):
    def backward(call):
        (a, b), (grown, _), (by_grown, by_product) = call.inputs, call.outputs, call.grad_outputs
        return by_grown * grown + by_product * b, by_product * a

    function = engine.Function(
        "pair", lambda a, b: (engine.exp(a), a * b), backward, has_higher_derivatives=True
    )
    values = [torch.randn(2, 3).double(), torch.randn(3).double()]
    assert_same_derivatives(function, lambda a, b: (a.exp(), a * b), values, 3, device)
    assert_same_derivatives(lambda a, b: function(a, b)[1], torch.mul, values, 2, device)


def test_a_second_derivative_that_a_function_lacks_raises():
    x = leaf(2)
    (slope,) = engine.grad(cube()(x) + x * x, [x], create_graph=True)
    assert slope.item() == 16
    with pytest.raises(NotImplementedError, match="cube"):
        engine.grad(slope, [x])


@pytest.mark.parametrize(
    ("backward", "error"),
    [
        (lambda call: 1 / 0, ZeroDivisionError),
        (lambda call: torch.ones(2), TypeError),
        (lambda call: engine.ones(3), ValueError),
        (lambda call: [None], ValueError),
        (lambda call: call.grad_outputs * 2, ValueError),
    ],
)
def test_a_faulty_backward_raises(backward, error):
    x = leaf(1, 2)
    with pytest.raises(error):
        engine.Function("faulty", engine.exp, backward)(x).sum().backward()
    assert x.grad is None


def test_gradcheck(device):
    x = leaf(0.5, -1.5, device=device)
    assert engine.gradcheck(cube(has_higher_derivatives=True), [x], order=2)
    with pytest.raises(ValueError, match="gradcheck"):
        engine.gradcheck(cube(slope=3.01), [x])


def test_implicit_elementwise(device):
    def solve(a):
        x = engine.ones_like(a)
        for _ in range(30):
            x = x - (x**3 - a) / (3 * x**2)
        return x

    def ours(a):
        return engine.implicit(solve, lambda x, a: x**3 - a, [a], coupling="elementwise")

    assert_same_derivatives(ours, lambda a: a ** (1 / 3), [1 + torch.rand(5).double()], 3, device)


def test_implicit_dense(device):
    def solve(a, b):
        return to_engine(torch.linalg.solve(torch.from_dlpack(a), torch.from_dlpack(b)))

    values = [torch.randn(3, 3).double() + 3 * torch.eye(3).flip(0), torch.randn(3).double()]
    assert_same_derivatives(
        lambda *p: engine.implicit(solve, lambda x, a, b: a @ x - b, list(p)),
        torch.linalg.solve,
        values,
        3,
        device,
    )


@pytest.mark.parametrize("coupling", ["elementwise", "dense"])
def test_implicit_refuses_what_is_no_root(coupling, device):
    def slope(**options):
        a = leaf(4, 9, device=device)
        found = engine.tensor([2, 3.001], device=device)
        x = engine.implicit(lambda a: found, lambda x, a: x * x - a, [a], **options)
        return engine.grad(x.sum(), [a])[0].tolist()

    with pytest.raises(ValueError, match=r"not a root.* by 0\.000999"):
        slope(coupling=coupling)
    for tolerance in (1e-3, math.inf):
        assert slope(coupling=coupling, tolerance=tolerance) == pytest.approx([1 / 4, 1 / 6.002])
    for tolerance in (0, -1, math.nan):
        with pytest.raises(ValueError, match="tolerance must be positive"):
            slope(coupling=coupling, tolerance=tolerance)


def test_implicit_lets_a_failed_element_be_masked(device):
    a = leaf(4, -1, device=device)
    x = engine.implicit(
        lambda a: engine.sqrt(engine.abs(a)), lambda x, a: x * x - a, [a], coupling="elementwise"
    )
    assert engine.grad(x[0], [a])[0].tolist() == [0.25, 0]


def test_implicit_refuses_a_wrong_coupling(device):
    a = leaf(3, 1, device=device)
    matrix = engine.tensor([[2.0, 1.0], [0.0, 1.0]], device=device)
    x = engine.implicit(engine.ones_like, lambda x, a: matrix @ x - a, [a], coupling="elementwise")
    with pytest.raises(ValueError, match="use the dense coupling"):
        engine.grad(x[0], [a])


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32", "float64"])
def test_implicit_accepts_rounding_and_underflow(name, device):
    limits = torch.finfo(getattr(torch, name))
    values = (1 + 999 * torch.rand(200)).to(getattr(torch, name)).double()
    seeds = torch.tensor([1, -3, 0, limits.tiny], dtype=torch.float64).repeat(50)
    a = engine.tensor(values.tolist(), name, device, requires_grad=True)
    x = engine.implicit(engine.sqrt, lambda x, a: x * x - a, [a], coupling="elementwise")
    x.backward(engine.tensor(seeds.tolist(), name, device))
    expected = (seeds / (2 * values.sqrt())).tolist()
    assert a.grad.tolist() == pytest.approx(expected, rel=4 * limits.eps, abs=limits.tiny)


def test_implicit_keeps_the_residual_that_was_solved():
    a, roots = leaf(4), []
    for c in (1.0, 9.0):
        roots.append(engine.implicit(lambda a: engine.sqrt(c * a), lambda x, a: x * x - c * a, [a]))  # noqa: B023
    assert [engine.grad(x, [a], retain_graph=True)[0].item() for x in roots] == [0.25, 0.75]
    with pytest.raises(ValueError, match="residual has changed"):
        engine.grad(roots[0], [a], create_graph=True)


def test_a_backward_pass_lets_go_of_python_s_functions():
    class Root:
        def __init__(self):
            self.x = engine.implicit(self.solve, self.residual, [leaf(4)])

        def solve(self, a):
            return engine.sqrt(a)

        def residual(self, x, a):
            return x * x - a

    root = Root()
    root.x.backward()
    root = weakref.ref(root)
    assert root() is None


def test_a_forward_that_would_spoil_a_gradient_raises():
    captured = leaf(2)
    for forward, message in [
        (lambda x: captured * x, "not among the inputs"),
        (lambda x: x.mul_(2), "changed input 0"),
    ]:
        with pytest.raises(ValueError, match=message):
            engine.Function("spoilt", forward, lambda call: call.grad_outputs)(leaf(3))


def test_a_backward_that_asks_for_itself_raises():
    def backward(call):
        return engine.grad(call.outputs[0], call.inputs, create_graph=True)

    a = leaf(4)
    root = engine.Function("root", engine.sqrt, backward, has_higher_derivatives=True)(a)
    with pytest.raises(ValueError, match="through root itself"):
        engine.grad(root, [a], create_graph=True)
