"""Changing what a linked program does at chosen sites."""
