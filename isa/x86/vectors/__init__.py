"""SSE to AVX2. Nothing here is imported until code or an option calls for vectors."""
