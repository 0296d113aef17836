"""From long recordings to bouts and time budgets."""

HOP_S, SMOOTH_S = 1.28, 3.84  # The defaults, here so that `--help` need not import JAX.
