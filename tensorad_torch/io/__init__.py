"""Readers for bond files and par yield curves."""

from ._bonds import Holdings, Skipped, read_bonds
from ._par_yields import read_par_yields

__all__ = ["Holdings", "Skipped", "read_bonds", "read_par_yields"]
