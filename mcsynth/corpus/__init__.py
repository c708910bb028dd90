"""Specs harvested from real programs, and regression runs over any folder of specs."""
