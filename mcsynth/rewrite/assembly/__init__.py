"""Rewriting whole assembly files, which the system's assembler reads for us."""
