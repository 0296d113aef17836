"""From long recordings to bouts and time budgets."""
