"""The analysis of whole programs: entries, liveness, windows, profiles and certificates."""
