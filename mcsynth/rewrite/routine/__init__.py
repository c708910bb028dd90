"""What specializing and slicing share: a routine with jumps and loops is rebuilt from less.

`explore` follows it with what is known, `prune` keeps what the results need, `simulation` proves
each block of that, and `polish` synthesizes cheaper ones, and `finish` lays them out.
"""
