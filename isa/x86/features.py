"""The optional features, as far as they are modelled, and their usual sets."""

from pathlib import Path

from mcsynth.files import reporting

# Each vector feature with those that it needs, the oldest first. The VEX forms of two extensions
# need both that extension and AVX.
IMPLIED_FEATURES = {
    "sse": (),
    "sse2": ("sse",),
    "sse3": ("sse2",),
    "ssse3": ("sse3",),
    "sse4.1": ("ssse3",),
    "sse4.2": ("sse4.1",),
    "pclmul": ("sse2",),
    "aes": ("sse2",),
    "avx": ("sse4.2",),
    "pclmul+avx": ("pclmul", "avx"),
    "aes+avx": ("aes", "avx"),
    "f16c": ("avx",),
    "fma": ("avx",),
    "avx2": ("avx",),
}

_V1 = ("sse2",)
_V2 = ("popcnt", "sse4.2")
_V3 = (*_V2, "bmi1", "bmi2", "lzcnt", "movbe", "avx2", "f16c", "fma")
_NAMES_IN_LINUX = {"lzcnt": "abm", "sse3": "pni", "pclmul": "pclmulqdq"}


def native_features() -> tuple[str, ...]:
    with reporting("read this processor's features", "/proc/cpuinfo"):
        flags = Path("/proc/cpuinfo").read_text().replace("_", ".").split()
    names = dict.fromkeys((*_V3, "adx", *IMPLIED_FEATURES))
    return tuple(name for name in names if _NAMES_IN_LINUX.get(name, name) in flags)


FEATURE_SETS = {
    "x86-64": lambda: _V1,
    "x86-64-v2": lambda: _V2,
    "x86-64-v3": lambda: _V3,
    "native": native_features,
}
