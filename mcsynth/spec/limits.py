"""How large a spec may be. Each limit is far above real use."""

MOST_CHARACTERS = 8_000_000
MOST_TOKENS = 1_000_000
MOST_NESTING = 200_000
MOST_BITS = 4096
# Operands that calls of `define-fun`s and the pairs of `distinct` add to those written out.
MOST_EXPANSION = 300_000
MOST_STACK_SCRATCH = 1 << 16
