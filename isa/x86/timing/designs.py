"""The cores: their sizes, and the figures in which they differ from llvm-mca's tables."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from mcsynth.machine.core import Core

# By a pattern for `mnemonic.operands` and the width: fields of the `Timing`, with ports as text.
Corrections = Mapping[str, Mapping[str, float | str]]


@dataclass(frozen=True, eq=False)
class Design:
    table: str  # the processor of LLVM whose figures it starts from
    core: Core
    ports: (
        str  # a letter for each arithmetic one; D and F are dividers, and p to s AMD's vector pipes
    )
    is_intel: bool
    corrections: Corrections
    three_part_sum: Mapping[str, float | str]  # `lea` with a base, an index and a displacement
    wider: Mapping[str, str] = field(default_factory=dict)  # its ports, for those of the table
    renames_memory: bool = False  # a load gets a stored word at once, if no index is involved
    vector_load: int = 1  # more cycles than a load of a word takes
    least_vector_latency: int = 1


def _ports(loads: int, stores: int) -> dict[str, int]:
    return {"load_ports": (1 << loads) - 1 << 16, "store_ports": (1 << stores) - 1 << 24}


# Estimates for what LLVM's figures miss: locks, microcode, and the stack engine.
_INTEL: Corrections = {
    r"xchg\.mr.*": {"latency": 18, "stall": 18},  # it is locked
    r"rc[lr]\..i.*": {"latency": 6, "slots": 8, "stall": 4},
    r"bt.?\.mr.*": {"latency": 6, "slots": 10, "stall": 2},
    r"(i?mul\..|mulx\....)(32|64)": {"ports": "1:1 5:1"},
    r"ro[lr]\.r1.*": {"latency": 1},
    r"(push\.[ri1]|pop\.r).*": {"slots": 1},
    r"leave\..*": {"slots": 2},
    r"(cld|std)\..*": {"stall": 3},
}
_SLOW_DIVIDER: Corrections = {
    r"i?div\..(8|16|32)": {"latency": 26, "slots": 10, "ports": "D:6"},
    r"i?div\..64": {"latency": 76, "slots": 36, "stall": 15, "ports": "D:24"},
}
_FAST_DIVIDER: Corrections = {
    r"i?div\..(8|16|32)": {"latency": 12, "slots": 4, "ports": "D:6"},
    r"i?div\..64": {"latency": 15, "slots": 4, "ports": "D:10"},
}
_AMD: Corrections = {
    r"xchg\.mr.*": {"latency": 8, "stall": 8},
    r"xadd\.rr.*": {"latency": 1},
    r"(cld|std)\..*": {"stall": 3},
    r"(lahf|sahf)\..*": {"latency": 2, "slots": 4},
    r"(adc|sbb|adcx|adox)\..*": {"ports": "0123:1"},
    r"(i?mul\..|mulx\....)(32|64)": {"ports": "1:1", "slots": 2},
}
# LLVM 19 gives Zen 5 the model of Zen 4. These figures were measured on an EPYC.
_ZEN5: Corrections = {
    r"(i?mul\..|mulx\....)(32|64)": {"ports": "1:2", "slots": 2},
    r"sh[lr]d\.r.*": {"latency": 2, "slots": 4, "ports": "12:3"},
    r"(cmov.*|set.*|popcnt|lzcnt)\..*": {"ports": "0123:1"},
    r"cmov(a|be|g|ge|l|le)\..*": {"latency": 2, "ports": "0123:2"},
    r"(bs[fr]|tzcnt|bls.*|bzhi)\..*": {"latency": 1, "slots": 1, "ports": "12:1"},
    r"(ro[lr]|rorx|sh[lr]|sar)\..*": {"latency": 1, "slots": 1, "ports": "12:1"},
    r"(pext|pdep)\..*": {"latency": 3, "slots": 1, "ports": "12:1"},
    r"bt[src]\.r.*": {"ports": "12:3"},
    r"xchg\.rr(32|64)": {"latency": 0, "slots": 2, "ports": ""},
    r"(mov\.r[i1]|lea\.ra)(32|64)": {"latency": 1, "slots": 1, "ports": "0123:1"},
}

_SKYLAKE = Design(
    "skylake",
    Core(
        width=4,
        load_latency=5,
        failed_forwarding=11,
        flag_merge=1,
        window=224,
        scheduler=97,
        forwarding=4,
        **_ports(2, 1),  # type: ignore[arg-type]
    ),
    "0156DF",
    is_intel=True,
    corrections={**_INTEL, **_SLOW_DIVIDER},
    three_part_sum={"latency": 3, "ports": "1:1"},
)
_ICELAKE = replace(
    _SKYLAKE,
    table="icelake-server",
    core=replace(_SKYLAKE.core, width=5, window=352, store_ports=0b11 << 24),
    corrections={**_INTEL, **_FAST_DIVIDER},
    three_part_sum={"ports": "15:1"},
)
_ALDERLAKE = replace(
    _ICELAKE,
    table="alderlake",
    core=replace(_ICELAKE.core, width=6, window=512, forwarding=1, load_ports=0b111 << 16),
    ports="0156aDF",
    three_part_sum={"ports": "0156a:1"},
    renames_memory=True,
)
_ZNVER3 = Design(
    "znver3",
    Core(
        width=6,
        load_latency=4,
        failed_forwarding=11,
        window=256,
        scheduler=96,
        forwarding=0,
        **_ports(3, 2),  # type: ignore[arg-type]
    ),
    "0123pqrs",
    is_intel=False,
    corrections=_AMD,
    three_part_sum={"latency": 2, "slots": 2, "ports": "0123:2"},
    renames_memory=True,
    vector_load=3,
)
_ZNVER4 = replace(_ZNVER3, table="znver4", core=replace(_ZNVER3.core, window=320))
# It has a width of 8 and 88 entries in its scheduler. Mixed code runs as if it had fewer.
_ZNVER5 = replace(
    _ZNVER4,
    core=replace(
        _ZNVER4.core, width=7, window=448, scheduler=56, long_loop=(13, 3), load_ports=0b1111 << 16
    ),
    ports="012345pqrs",
    least_vector_latency=2,
    corrections={**_AMD, **_ZEN5},
    three_part_sum={"latency": 2, "slots": 2, "ports": "0123:3"},
    wider={"0123": "012345", "1": "012", "12": "345", "03": "345", "0": "3"},
)

DESIGNS = {
    "skylake": _SKYLAKE,
    "icelake": _ICELAKE,
    "alderlake": _ALDERLAKE,
    "sapphirerapids": replace(_ALDERLAKE, table="sapphirerapids"),
    "znver3": _ZNVER3,
    "znver4": _ZNVER4,
    "znver5": _ZNVER5,
}
# LLVM's names for other processors, under the design that is nearest to them.
RELATIVES = {
    "skylake": "haswell broadwell skylake-avx512 cascadelake cooperlake cannonlake",
    "icelake": "icelake-client icelake-server tigerlake rocketlake",
    "alderlake": "raptorlake meteorlake arrowlake arrowlake-s lunarlake pantherlake",
    "sapphirerapids": "emeraldrapids graniterapids graniterapids-d diamondrapids",
    "znver3": "znver1 znver2",
}
