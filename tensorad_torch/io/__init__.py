"""Readers for bond files and par yield curves."""

from ._bonds import Holdings, read_bonds
from ._par_yields import read_par_yield_history, read_par_yields
from ._screen import Skipped

__all__ = ["Holdings", "Skipped", "read_bonds", "read_par_yield_history", "read_par_yields"]
