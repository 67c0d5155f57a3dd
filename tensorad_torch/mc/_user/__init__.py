"""Users' own payoffs.

`attributes` takes a payoff apart, and `tracing` runs its methods on `traced` values, into a
`graph`. `jumps` finds how smooth that is. `passes` differentiates it, and `lowering` writes the
program that the kernels run. `plans` remembers all that, and `binding` gives it one call's values.
"""
