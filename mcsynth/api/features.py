"""The optional features that the options name."""

from collections.abc import Mapping
from typing import Any

from ..errors import InputError, choices
from ..machine import DEFAULT_ISA, find_isa, isa_where, split_names


def features_of(options: Mapping[str, Any]) -> list[str]:
    """Return the features that the options name, one by one or through `march`."""
    names = [name.lower() for name in split_names(options.get("features") or ())]
    if not (march := options.get("march")):
        return names
    if not (isa := isa_where(lambda isa: march in isa.feature_sets)):
        known = find_isa(DEFAULT_ISA).feature_sets
        raise InputError(f"unknown --march {march!r}{choices(march, known)}")
    return [*dict.fromkeys([*names, *isa.feature_sets[march]()])]
