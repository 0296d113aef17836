"""Flax modules, built from plain arguments."""
