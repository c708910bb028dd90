"""A partial evaluator for machine code, which `slice` shares.

`explore` unfolds a routine along what is known of its state, `prune` keeps what the results need,
and `rebuild` proves that, looks for cheaper blocks and lays them out.
"""
