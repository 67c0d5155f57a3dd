"""A program that was written against a release keeps working."""

import torch

from .listing import PINNED, listing


def test_nothing_is_lost_or_changed():
    """Edit a pinned line only where every old call still means the same."""
    assert sorted(set(PINNED.read_text().splitlines()) - listing()) == []


def test_everything_is_pinned():
    assert sorted(listing() - set(PINNED.read_text().splitlines())) == []


def test_the_listing_holds_after_a_compilation():
    torch.compile(torch.nn.Linear(2, 2), backend="eager")(torch.ones(2))
    assert listing() == set(PINNED.read_text().splitlines())
