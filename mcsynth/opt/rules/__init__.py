"""Rewrite rules: finding the general one behind an example, applying it, and the rule cache."""
