"""The search for vector code."""
