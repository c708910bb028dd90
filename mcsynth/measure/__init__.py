"""Timing code on this processor, for `--cpu native`.

Each candidate runs in processes of its own, from an executable that is generated in memory, so a
crash or a hang loses only that candidate. Code with a spec runs many times in a row. Its results
carry over to the next run, but whatever an address or the precondition depends on is reset, and
that time is included. A chain of additions turns clock ticks into cycles.
"""
