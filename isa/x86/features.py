"""The usual sets of optional features, as far as they are modelled."""

from pathlib import Path

from mcsynth.files import reporting

_V2 = ("popcnt", "sse4.2")
_V3 = (*_V2, "bmi1", "bmi2", "lzcnt", "movbe")
_NAMES_IN_LINUX = {"lzcnt": "abm", "sse4.2": "sse4_2"}


def native_features() -> tuple[str, ...]:
    with reporting("read this processor's features", "/proc/cpuinfo"):
        flags = Path("/proc/cpuinfo").read_text().split()
    return tuple(name for name in (*_V3, "adx") if _NAMES_IN_LINUX.get(name, name) in flags)


FEATURE_SETS = {
    "x86-64": lambda: (),
    "x86-64-v2": lambda: _V2,
    "x86-64-v3": lambda: _V3,
    "native": native_features,
}
