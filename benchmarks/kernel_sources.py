"""The C sources of the multi-word kernels. Each defines a function `f(r, a, b)`."""

import subprocess
from pathlib import Path

from mcsynth.files import cache_folder

PACKAGES = "android-platform-external-boringssl", "libsecp256k1"
HEAD = "#include <stdint.h>\ntypedef uint64_t u64; typedef unsigned __int128 u128;\n"
OPENING = "void f(u64 *r, const u64 *a, const u64 *b)"
UNROLLED = '_Pragma("GCC unroll 16") for'

SCHOOLBOOK = f"""{OPENING} {{
    u64 t[2 * N] = {{0}};
    {UNROLLED} (int i = 0; i < N; i++) {{
        u64 carry = 0;
        {UNROLLED} (int j = 0; j < N; j++) {{
            u128 sum = (u128)a[j] * SECOND[i] + t[i + j] + carry;
            t[i + j] = sum, carry = sum >> 64;
        }}
        t[i + N] = carry;
    }}
    {UNROLLED} (int i = 0; i < 2 * N; i++) r[i] = t[i];
}}"""

MONTGOMERY = f"""{OPENING} {{
    u64 t[N + 2] = {{0}}, d[N], borrow = 0;
    {UNROLLED} (int i = 0; i < N; i++) {{
        u128 sum = 0;
        {UNROLLED} (int j = 0; j < N; j++) t[j] = sum = (u128)a[j] * b[i] + t[j] + (u64)(sum >> 64);
        sum = (u128)t[N] + (u64)(sum >> 64);
        t[N] = sum, t[N + 1] = sum >> 64;
        u64 m = t[0] * INVERSE;
        sum = (u128)m * MODULUS[0] + t[0];
        {UNROLLED} (int j = 1; j < N; j++)
            t[j - 1] = sum = (u128)m * MODULUS[j] + t[j] + (u64)(sum >> 64);
        sum = (u128)t[N] + (u64)(sum >> 64);
        t[N - 1] = sum, t[N] = t[N + 1] + (u64)(sum >> 64);
    }}
    {UNROLLED} (int j = 0; j < N; j++) {{
        u128 difference = (u128)t[j] - MODULUS[j] - borrow;
        d[j] = difference, borrow = difference >> 64 & 1;
    }}
    u64 keep = ((u128)t[N] - borrow) >> 64;
    {UNROLLED} (int j = 0; j < N; j++) r[j] = t[j] & keep | d[j] & ~keep;
}}"""

BLS12_381 = int(
    "1a0111ea397fe69a4b1ba7b6434bacd764774b84f38512bf6730d2a0f6b0f6241eabfffeb153ffffb9feffffffffaaab",
    16,
)


def schoolbook(words, second="b"):
    return f"{HEAD}#define N {words}\n#define SECOND {second}\n{SCHOOLBOOK}"


def montgomery(words, modulus=None):
    """Without a constant modulus, the modulus and its inverse follow the words of `b`."""
    defined = "#define MODULUS (b + N)\n#define INVERSE b[2 * N]\n"
    if modulus:
        limbs = ", ".join(f"{modulus >> 64 * n & (1 << 64) - 1}u" for n in range(words))
        defined = f"static const u64 MODULUS[] = {{{limbs}}};\n"
        defined += f"#define INVERSE {pow(-modulus, -1, 1 << 64)}u\n"
    return f"{HEAD}#define N {words}\n{defined}{MONTGOMERY}"


def calling(call, *headers):
    includes = "".join(f'#include "{each}"\n' for each in headers)
    return f"{HEAD}{includes}__attribute__((flatten)) {OPENING} {{ {call}; }}"


def debian_sources():
    """Return the folders of BoringSSL and libsecp256k1, which are fetched into the cache once."""
    folder = cache_folder() / "kernel-sources"
    if not all(any(folder.glob(f"{name}-*/")) for name in PACKAGES):
        (folder / "lists/partial").mkdir(parents=True, exist_ok=True)
        listed = Path("/etc/apt/sources.list.d/debian.sources").read_text()
        (folder / "debian.sources").write_text(listed.replace("Types: deb", "Types: deb-src"))
        apt = ["apt-get", f"-oDir::State::Lists={folder}/lists", f"-oDir::Cache={folder}"]
        apt += [f"-oDir::Etc::SourceParts={folder}", "-oDir::Etc::SourceList=/dev/null"]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "source", *PACKAGES], cwd=folder, check=True)
    return [max(folder.glob(f"{name}-*/")) for name in PACKAGES]


def kernels():
    """Return the sources that the search was tuned on, and those that it was not, by name."""
    boringssl, secp = debian_sources()
    p256, curve = (boringssl / f"src/third_party/fiat/{x}_64.h" for x in ("p256", "curve25519"))
    common = [secp / each for each in ("include/secp256k1.h", "src/util.h", "src/int128_impl.h")]
    field = *common, secp / "src/field_5x52_int128_impl.h"
    scalar = *common, secp / "src/scalar_impl.h"
    tuned = {
        "p256-mul": calling("fiat_p256_mul(r, a, b)", p256),
        "25519-mul": calling("fiat_25519_carry_mul(r, a, b)", curve),
        "k1-field-mul": calling("secp256k1_fe_mul_inner(r, a, b)", *field),
        "montgomery-4": montgomery(4),
        "montgomery-8": montgomery(8),
        "montgomery-p384": montgomery(6, 2**384 - 2**128 - 2**96 + 2**32 - 1),
        "montgomery-k1": montgomery(4, 2**256 - 2**32 - 977),
        "schoolbook-4": schoolbook(4),
        "schoolbook-square-4": schoolbook(4, "a"),
    }
    unseen = {
        "p256-square": calling("fiat_p256_square(r, a)", p256),
        "25519-square": calling("fiat_25519_carry_square(r, a)", curve),
        "k1-field-square": calling("secp256k1_fe_sqr_inner(r, a)", *field),
        "k1-scalar-mul": calling("secp256k1_scalar_mul((void *)r, (void *)a, (void *)b)", *scalar),
        "montgomery-5": montgomery(5),
        "montgomery-bls12-381": montgomery(6, BLS12_381),
        "schoolbook-6": schoolbook(6),
        "schoolbook-8": schoolbook(8),
    }
    return tuned, unseen
