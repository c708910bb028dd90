"""Specs lifted from real programs, a folder for each target; installed as `mcsynth.corpus.data`."""
