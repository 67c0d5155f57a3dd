"""Seeded changes that make a valid tensor an awkward one."""

import math

import torch

REALS = [math.nan, math.inf, -math.inf, 0.0, -0.0, -1.0, 1e-42, 5e-324, 1e30, -1e30, 1e300, 1e4]
INTEGERS = [-1, 0, 1, 99, 2**31 - 1, -(2**31), 2**31, 2**62, -(2**63)]


def with_hostile_values(x, random):
    if x.numel() == 0 or x.dtype is torch.bool:
        return x
    choices = REALS if x.is_floating_point() else INTEGERS
    wide = x.to(torch.float64 if x.is_floating_point() else torch.int64, copy=True).flatten()
    if random.random() < 0.2:
        wide[:] = random.choice(choices)
    for _ in range(random.randint(1, 3)):
        wide[random.randrange(len(wide))] = random.choice(choices)
    return wide.to(x.dtype).view(x.shape)


def with_hostile_strides(x, random):
    """The same values off any alignment, with gaps, and with the axes stored in any order."""
    order = random.sample(range(x.dim()), x.dim())
    strides, span = [0] * x.dim(), random.choice([1, 1, 2, 3])
    for axis in order:
        strides[axis] = span if x.shape[axis] > 1 else random.choice([0, 1, 2**40])
        span *= max(x.shape[axis], 1) + random.choice([0, 0, 1, 5])
    offset = random.randrange(4)
    storage = x.new_full((offset + span,), math.nan if x.is_floating_point() else 1)
    return storage.as_strided(x.shape, strides, offset).copy_(x)


def with_repeated_memory(x, random):
    """Other values: an axis that is expanded, or elements that overlap."""
    x = x.contiguous()
    strides = [random.choice([0, min(stride, 1), stride]) for stride in x.stride()]
    return x.as_strided(x.shape, strides)


def resized(x, axis, size):
    """It repeats its own values, which are the likeliest to get past a check."""
    if x.shape[axis] == 0:
        return x
    return x.index_select(axis, torch.arange(size, device=x.device) % x.shape[axis])


def with_hostile_shape(x, random):
    if x.dim() == 0 or random.random() < 0.3:
        return x.expand(*random.choices([0, 1, 1, 2], k=random.choice([1, 1, 2, 9])), *x.shape)
    axis = random.randrange(x.dim())
    if random.random() < 0.2 and x.shape[axis] > 0:
        return x.select(axis, 0)
    return resized(x, axis, random.choice([0, 1, 2, 17, 33]))


def with_one_size_changed(arguments, random):
    """In every tensor at once, so that the shapes may still agree."""
    sizes = sorted({n for x in arguments if torch.is_tensor(x) for n in x.shape}) or [1]
    old, new = random.choice(sizes), random.choice([0, 1, 2, 17, 33, 65])

    def changed(x):
        for axis in range(x.dim()):
            x = resized(x, axis, new) if x.shape[axis] == old and x.numel() < 5000 else x
        return x

    return [changed(x) if torch.is_tensor(x) else x for x in arguments]
