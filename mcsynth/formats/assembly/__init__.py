"""Assembly sources and disassemblers' listings, as far as they are alike for all targets."""
