"""Readers and writers of the formats that code comes in."""
