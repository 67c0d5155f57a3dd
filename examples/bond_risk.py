"""Z-spreads of three bonds, and the book's DV01 by quoted par yield."""

import torch

import tensorad_torch as tad

device = "cuda" if torch.cuda.is_available() else "cpu"
tenors = [0.5, 2, 5, 10, 30]
quotes = [0.0378, 0.0390, 0.0403, 0.0439, 0.0494]
par_yields = torch.tensor(quotes, dtype=torch.float64, device=device, requires_grad=True)
curve = tad.Curve.from_par_yields(tenors, par_yields)

maturities = ["2028-05-15", "2035-02-15", "2051-11-15"]
book = tad.bonds.Book.from_terms("2026-03-24", maturities, [0.03, 0.04625, 0.02], device=device)
face = torch.tensor([2e6, 1e6, 5e5], dtype=torch.float64, device=device)

# Detached, the spreads stay where they are while the curve moves.
spreads = tad.bonds.z_spread(book, curve, [98.1, 102.3, 57.0]).detach()
value = tad.bonds.price(book, curve, spreads, dirty=True) @ face / 100
value.backward()

for maturity, spread in zip(maturities, spreads.tolist(), strict=True):
    print(f"{maturity}  z-spread {1e4 * spread:6.1f} bp")
print(f"value {value.item():,.2f}")
for tenor, slope in zip(tenors, par_yields.grad.tolist(), strict=True):
    print(f"{tenor:4g} years  DV01 {-1e-4 * slope:8.2f}")
