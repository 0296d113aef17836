"""Comparisons with PyTorch. Run them from the checkout; they do not ship."""
