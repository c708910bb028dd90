"""Timing code on this processor, for `--cpu native`. See docs/costs.md."""
