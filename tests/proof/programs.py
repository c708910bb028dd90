"""Specs and code from short texts."""

from pathlib import Path

from mcsynth.machine import find_isa
from mcsynth.spec import lift, parse_term, read_spec
from mcsynth.term import TRUE

SPECS = Path(__file__).parents[2] / "specs"


def assemble(text, isa="ia32"):
    codec = find_isa(isa).codec
    return codec.encode(codec.parse(text.replace(";", "\n"), "<test>").program)


def specify(reference, isa="ia32", scratch="", assume=None, stack=0):
    """`reference` is a spec's text, the name of one in specs/, or code."""
    target = find_isa(isa)
    if "/" in reference:
        reference = (SPECS / f"{reference}.smt2").read_text()
    if "(assert" in reference:
        spec = read_spec(
            reference, isa=isa, scratch=scratch, assume=[assume] if assume else []
        ).spec
    else:
        pre = parse_term(target, assume) if assume else TRUE
        spec = lift(target, target.codec.parse(reference, "<test>").program, pre=pre)
        spec = spec.with_scratch(target.named(scratch))
    return spec.with_stack_scratch(int(stack)) if stack else spec
