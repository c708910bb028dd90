def command() -> None:
    """Run a C or C++ compiler, and improve its assembly on the way to the assembler."""
    raise AssertionError("`main` runs it without Typer, which is slow to import")
