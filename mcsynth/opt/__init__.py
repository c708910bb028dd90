"""Optimizers that stand on the search: windows, rules and passes over functions."""
