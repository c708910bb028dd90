"""Certificates written by hand, right and wrong."""

import json
import subprocess
import sys

import pytest
from program.building import assemble, function

import mcsynth
from mcsynth.errors import InputError
from mcsynth.program.certificate import Claim, certify


class Rewrite:
    """Puts new code for the old from each label .Lfrom<n> to .Lto<n>, in a window of just that."""

    def __init__(self, folder, body, *codes, isa="ia32", others="", features=()):
        built = assemble(folder, function("f", body) + others, isa)
        [section] = (each for each in built.binary.sections if each.name == ".text")
        claims = []
        for number, code in enumerate(codes):
            start, end = (built.address(f".L{edge}{number}") for edge in ("from", "to"))
            offset, size = start - section.address + section.offset, end - start
            codec = built.binary.isa.codec
            if isinstance(code, str):
                code = codec.encode(codec.parse(code.replace("; ", "\n"), "").program).data
            before, after = (
                built.data[offset : offset + size],
                code + codec.padding(size - len(code)),
            )
            claims.append(Claim(start, offset, before.hex(), after.hex(), offset, size))
        new, certificate = certify(built.binary.isa, built.data, claims, features)
        self.old, self.new, self.certificate = built.path, folder / "new", folder / "certificate"
        self.new.write_bytes(new)
        self.certificate.write_text(certificate.text())

    def check(self):
        return mcsynth.check(self.old, self.new, self.certificate)

    def edit(self, change):
        record = json.loads(self.certificate.read_text())
        change(record)
        self.certificate.write_text(json.dumps(record))


def marked(code):
    return f".Lfrom0: {code}; .Lto0:"


def described(code):
    return f".cfi_startproc; {code}; .cfi_endproc"


ZERO = marked("mov eax, 0")
TWO_LOADS = marked("mov eax, [esp]; mov eax, [esp]")
PUSH = described(marked("mov eax, 5; push eax") + ".cfi_def_cfa_offset 8; pop eax; ret")


@pytest.mark.parametrize(
    ("body", "code", "refusal"),
    [
        (f"{ZERO} ret", "xor eax, eax", None),
        (f"{ZERO} ret", "xor ecx, ecx", "EAX"),
        (f"cmp ecx, edx; {ZERO} setc al; ret", "xor eax, eax", "CF"),
        (f"{ZERO} call puts@PLT; ret", "xor eax, eax; xor ecx, ecx", None),
        (f"{ZERO} call f; ret", "xor eax, eax; xor ecx, ecx", "ECX"),
        (f"{ZERO} ret; mov eax, 0; ret", "xor eax, eax", "unreached"),
        (marked("mov eax, 0; 1: mov ecx, 0") + "jmp 1b", "xor eax, eax; xor ecx, ecx", "entry"),
        (marked("mov eax, offset outside") + "ret", "xor eax, eax", "relocation"),
        (f"{ZERO} ret", b"\x31\xc0\xc3\x90\x90", "straight-line"),
        (f"{ZERO} ret", b"\x31\xc0\xeb\x01\x90", "straight-line"),
        (f"{ZERO} ret", b"\x31\xc0\x90\x90\xb8", "straight-line"),
        (f"{ZERO} ret", b"\x31\xc0\x90\x90\xcc", "int3"),
        (marked("mov eax, [ecx]; mov eax, [ecx]") + "ret", "mov eax, [ecx]", "other threads"),
        (f".globl f; {TWO_LOADS} ret", "mov eax, [esp]", None),
        (f".globl f; lea ecx, [esp+4]; {TWO_LOADS} ret", "mov eax, [esp]", "other threads"),
        (marked("mov [esp+4], eax; mov [esp+4], ecx") + "ret", "mov [esp+4], ecx", "other threads"),
        (marked("mov [esp], eax; add esp, 4") + "ret", "add esp, 4", "other threads"),
        (marked("rol edi, 13; rol edi, 19") + "xchg ebx, ebx; ret", "nop", "barrier"),
        (marked("div ecx; mov eax, 0; mov edx, 0") + "ret", "xor eax, eax; cdq", "divide"),
        (PUSH, b"\x0f\x1f\x40\x00\x6a\x05", None),
        (PUSH, "push 5", "unwinding"),
        (described(f"{marked('mov eax, 0; inc eax')} ret"), "push 1; pop eax", "unwinding"),
        (marked("mov eax, ecx; not eax; and eax, edx") + "ret", "andn eax, ecx, edx", "bmi1"),
    ],
)
def test_verdict(tmp_path, body, code, refusal):
    result = Rewrite(tmp_path, body, code).check()
    assert result.status == ("refuted" if refusal else "ok"), result.message
    assert (refusal or "") in result.message


def test_listed_features_are_allowed_and_reported(tmp_path):
    body = marked("mov eax, ecx; not eax; and eax, edx") + "ret"
    result = Rewrite(tmp_path, body, "andn eax, ecx, edx", features=["bmi1"]).check()
    assert result.ok and result.features == ("bmi1",)


def test_changes_that_are_each_right_only_without_the_other(tmp_path):
    """The first drops a value that is dead in the old code, and the second starts to read it."""
    body = ".Lfrom0: mov ecx, 0; .Lto0: .Lfrom1: mov eax, 0; .Lto1: mov ecx, 1; ret"
    assert Rewrite(tmp_path, body, b"", "xor eax, eax").check().ok
    assert Rewrite(tmp_path, body, b"", "mov eax, ecx").check().status == "refuted"


@pytest.mark.parametrize(("distance", "status"), [(0xFB, "ok"), (0xF8, "refuted")])
def test_an_operand_that_moves_counts_from_its_new_place(tmp_path, distance, status):
    body = marked("mov ecx, 0; mov eax, [rip + 0xf8]") + "ret"
    code = bytes([0x31, 0xC9, 0x8B, 0x05, distance, 0, 0, 0])
    assert Rewrite(tmp_path, body, code, isa="x64").check().status == status


@pytest.fixture
def right(tmp_path):
    rewrite = Rewrite(tmp_path, f"inc ecx; {ZERO} ret", "xor eax, eax")
    assert rewrite.check().ok
    return rewrite


@pytest.mark.parametrize(
    "tamper",
    [
        lambda record: record["changes"].clear(),
        lambda record: record["changes"].append(record["changes"][0]),
        lambda record: record.update(isa="x64"),
        lambda record: record.update(features=["sse9"]),
        lambda record: record.update(old_sha256="0" * 64),
        lambda record: record.update(new_sha256=record["old_sha256"]),
        *(
            lambda record, key=key, value=value: record["changes"][0].update({key: value})
            for key in ("address", "offset", "window_offset", "window_size")
            for value in (-1, 1, 1 << 70)
        ),
        *(
            lambda record, key=key, value=value: record["changes"][0].update({key: value})
            for key in ("before", "after")
            for value in ("", "9090909090", "zz")
        ),
    ],
)
def test_a_tampered_certificate_is_refuted(right, tamper):
    right.edit(tamper)
    assert right.check().status == "refuted"


@pytest.mark.parametrize("tamper", [lambda d: d[:-1] + b"\1", lambda d: d + b"\0", lambda d: d[:9]])
def test_any_other_difference_is_refuted(right, tamper):
    right.new.write_bytes(tamper(right.new.read_bytes()))
    assert right.check().status == "refuted"


@pytest.mark.parametrize(
    ("tamper", "cause"),
    [
        (lambda record: record.update(version=2), "version 2"),
        (lambda record: record.pop("changes"), "lacks 'changes'"),
        (lambda record: record["changes"][0].update(offset="7"), "offset has the wrong type"),
        (lambda record: record["changes"][0].update(live_out=[]), "wrong fields"),
    ],
)
def test_a_malformed_certificate_is_an_error(right, tamper, cause):
    right.edit(tamper)
    with pytest.raises(InputError, match=cause):
        right.check()


def test_check_loads_nothing_of_the_search(right):
    script = "import sys, mcsynth; assert mcsynth.check(*sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, right.old, right.new, right.certificate]
    loaded = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert "mcsynth.proof" in loaded and "mcsynth.search" not in loaded
