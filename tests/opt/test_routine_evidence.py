"""Compiler output that tempts `specialize` and `slice` into trusting a name or a convention.

Each result is linked in place of its original, and run.
"""

import subprocess

import pytest

import mcsynth

MODES = pytest.mark.parametrize("mode", ["-m64", "-m32"])
ARGUMENTS = {"-m64": ("edi", "esi"), "-m32": ("[esp+4]", "[esp+8]")}


class Project:
    """One source file, of which a function is rebuilt."""

    def __init__(self, folder):
        self.folder = folder

    def tool(self, *command):
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=60)
        assert not done.returncode, done.stderr
        return done.stdout

    def compile(self, text, flags="", compiler="gcc"):
        self.compiler, self.flags = compiler, ["-O2", "-w", *flags.split()]
        self.mode = [each for each in self.flags if each in ARGUMENTS]
        (self.folder / "unit.c").write_text(text)
        self.tool(compiler, *self.flags, "-c", "unit.c")
        return self.folder / "unit.o"

    def link(self, flags, name="linked"):
        self.tool(self.compiler, *self.mode, "unit.o", *flags.split(), "-o", name)
        return self.folder / name

    def replace(self, result):
        """Leaves `new.s`, and `rest.o` with all that it does not define."""
        (self.folder / "new.s").write_text("\n".join(result.best.source_lines()) + "\n")
        self.tool("objcopy", "--weaken-symbol", result.best.label, "unit.o", "rest.o")

    def run(self, result, main, flags="", library=False):
        self.replace(result)
        (self.folder / "main.c").write_text(f"#include <stdio.h>\n{main}")
        parts, build = ["new.s", "rest.o"], [self.compiler, *self.mode, "-w", "-Wl,-z,text"]
        if library:
            self.tool(*build, "-shared", *parts, "-o", "libnew.so")
            parts = ["./libnew.so"]
        placing = ["-no-pie"] * ("-m32" in self.mode)
        self.tool(*build, *placing, "-O2", "main.c", *parts, *flags.split(), "-o", "main")
        return self.tool("./main").strip()


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def specialized(path, function, known=(), **options):
    return mcsynth.specialize(path, known, function=function, **{"timeout": 0} | options)


def test_the_result_is_a_function_with_a_size(project):
    project.replace(specialized(project.compile("int f(int k) { return k + 1; }"), "f", "edi=1"))
    project.tool("gcc", "-c", "new.s")
    [line] = (x for x in project.tool("readelf", "-s", "new.o").splitlines() if x.endswith(" f"))
    assert line.split()[2:4] == ["6", "FUNC"]


def test_a_writable_section_is_not_read_only_by_the_start_of_its_name(project):
    text = "extern int a, b; int *root = &a; int get(int k) { return *root + k; }"
    result = specialized(project.compile(text, "-fdata-sections"), "get", "edi=1")
    main = 'int a = 10, b = 20; extern int *root; int main() { root = &b; printf("%d", get(1)); }'
    assert project.run(result, main) == "21"


@pytest.mark.parametrize(
    ("flags", "folds"), [("-pie", True), ("-Wl,-z,norelro", False), ("-static", False)]
)
def test_relocated_data_is_read_only_if_a_loader_protects_it(project, flags, folds):
    text = """
        int early __attribute__((section(".data.rel.ro"))) = 7;
        int main(void) { return early; }
    """
    project.compile(text)
    assert ("mov eax, 7" in specialized(project.link(flags), "main").asm) == folds


@MODES
@pytest.mark.parametrize(
    "body",
    [
        "try { return parse(x) * k; } catch (...) { return -1; }",
        "try { return parse(x) * k; } catch (...) { note(); throw; }",
        "struct Guard { ~Guard() { note(); } } guard; return parse(x) * k;",
        "try { return inner(x) * k; } catch (int) { return -1; }",
    ],
)
def test_a_call_with_a_handler_is_refused(project, mode, body):
    text = f"""
        int parse(int); void note() noexcept;
        __attribute__((noinline)) static int inner(int x) {{ return parse(x + 1) + 1; }}
        extern "C" int safe(int x, int k) {{ {body} }}
    """
    unit = project.compile(text, mode, "g++")
    with pytest.raises(mcsynth.InputError, match="no handler"):
        specialized(unit, "safe", f"{ARGUMENTS[mode][1]}=3")
    with pytest.raises(mcsynth.InputError, match="no handler"):
        mcsynth.slice(unit, function="safe", to="eax", timeout=0)


CATCHER = """
    #include <exception>
    #include <unistd.h>
    extern "C" int through(int, int);
    extern "C" int parse(int x) { if (x > 2) throw x; return x; }
    extern "C" [[noreturn]] void fail(int x) { throw x; }
    int main(int one, char **) {
        std::set_terminate([] { puts("terminated"); fflush(stdout); _exit(0); });
        long a = one * 3, b = one * 5, c = one * 7, d = one * 11, sum = 0;
        for (int i = 0; i < 5; i++) {
            asm volatile("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d));
            try { sum += through(i, 3); } catch (int x) { sum += x * a + b * c + d; }
        }
        printf("%ld", sum);
    }
"""


@MODES
@pytest.mark.parametrize(
    ("function", "flags"),
    [
        ("{ return parse(x) * k + parse(x - 1) * x; }", ""),
        ("{ return inner(x) * k + x; }", "-O0"),
        ("{ int a = parse(0), b = parse(1); if (k) fail(a + b + x); return a; }", ""),
        ("{ Big big = made(x); return parse(big.a[0]) * k + big.a[4]; }", "-O0"),
        ("noexcept { return parse(x) * k; }", ""),
    ],
)
def test_an_exception_passes_as_it_does_the_original(project, mode, function, flags):
    text = f"""
        extern "C" int parse(int); extern "C" [[noreturn]] void fail(int);
        static int inner(int x) {{ return parse(x) + 0 * x; }}
        struct Big {{ int a[5]; }};
        __attribute__((weak)) Big made(int x) {{ return {{{{x, 1, 2, 3, 4}}}}; }}
        extern "C" int through(int x, int k) {function}
    """
    unit = project.compile(text, f"{mode} {flags} -fcf-protection=branch", "g++")
    result = specialized(unit, "through", f"{ARGUMENTS[mode][1]}=3")
    (project.folder / "old.c").write_text(f"#include <stdio.h>\n{CATCHER}")
    project.link("-O2 old.c", "old")
    got = project.run(result, CATCHER)
    assert got == project.tool("./old").strip()
    assert (got == "terminated") == function.startswith("noexcept")


@MODES
@pytest.mark.parametrize("name", ["assert_fail", "errx", "exit"])
def test_a_callee_returns_whatever_it_is_named(project, mode, name):
    text = f"""
        void {name}(int);
        int clamp(int x, int limit) {{ if (x > limit) {{ {name}(1); return limit; }} return x; }}
    """
    unit = project.compile(text, f"{mode} -fno-builtin")
    main = f'void {name}(int x) {{}} int main() {{ printf("%d", clamp(500, 100)); }}'
    for result in (
        specialized(unit, "clamp", f"{ARGUMENTS[mode][1]}=100"),
        mcsynth.slice(unit, function="clamp", to="eax", timeout=0),
    ):
        assert project.run(result, main, "-fno-builtin") == "100"


@pytest.mark.parametrize(
    ("function", "length", "wanted"), [("wraps", 0x90000000, "0"), ("wraps_stack", 0x10000000, "1")]
)
def test_an_address_plus_a_known_number_may_wrap(project, function, length, wanted):
    text = """
        typedef unsigned u; char table[64];
        int wraps(u len) { return (u)table + len < (u)table; }
        int wraps_stack(u len) { char buf[16]; return (u)buf + len < (u)buf; }
    """
    result = specialized(project.compile(text, "-m32 -fno-pic"), function, {"[esp+4]": length})
    assert project.run(result, f'int main() {{ printf("%d", {function}({length})); }}') == wanted


def test_addresses_within_one_array_still_compare(project):
    text = """
        const int table[4] = {1, 2, 3, 4};
        int sum(const int *p, long n) {
            int s = 0;
            for (const int *end = p + n; p < end;) s += *p++;
            return s;
        }
    """
    result = specialized(project.compile(text, "-O1"), "sum", "rdi=table,rsi=4", abi="sysv")
    assert result.asm == ["mov eax, 0xa", "ret"]


@pytest.mark.parametrize("linked", [False, True])
def test_what_a_program_may_interpose_is_still_looked_up(project, linked):
    text = """
        int hook(int x) { return x + 1; }
        const int table[4] = {1, 2, 3, 4};
        int counter[4];
        int api(int x, int k) { return hook(x) * table[k] + counter[k] + counter[x]; }
    """
    unit = project.compile(text, "-fPIC")
    result = specialized(project.link("-shared") if linked else unit, "api", "esi=2", timeout=None)
    main = """
        int hook(int x) { return x + 9; }
        const int table[4] = {0, 0, 50, 0};
        int counter[4] = {0, 1, 2, 3};
        int main() { printf("%d", api(1, 2)); }
    """
    assert project.run(result, main, library=True) == "503"


def test_position_independent_code_stays_so(project):
    text = """
        int table[8], *last; extern int absent __attribute__((weak));
        int f(long x, int k) { last = table + k; return table[x] + (&absent ? absent : k); }
    """
    result = specialized(project.compile(text), "f", "esi=2", timeout=None)
    main = (
        'extern int table[], *last; int main() { table[1] = 5; printf("%d", f(1, 2)); *last = 1; }'
    )
    assert project.run(result, main) == "7"


def test_a_library_function_that_calls_itself_does_not_call_the_result(project):
    project.compile("int f(int n, int k) { return k ? f(n, k - 1) * n + 1 : 0; }", "-O0 -fPIC")
    result = specialized(project.link("-shared"), "f", "esi=3")
    assert project.run(result, 'int main() { printf("%d", f(10, 3)); }', library=True) == "111"


@pytest.mark.parametrize(
    ("body", "flags", "cause"),
    [
        ("return x * 5000000;", "-no-pie", "may be a number or an address"),
        ("return (long)(first + 16);", "-pie", "may count from second or from first"),
        ("return (long)&second[x - 1];", "-pie", "may count from"),
    ],
)
def test_a_linked_file_does_not_say_what_some_numbers_are(project, body, flags, cause):
    text = f"""
        int first[16], second[16]; char big[1 << 24];
        long f(long x) {{ {body} }}
        int main(void) {{}}
    """
    project.compile(text, "-fno-toplevel-reorder")
    with pytest.raises(mcsynth.InputError, match=cause):
        specialized(project.link(flags), "f")


@MODES
def test_volatile_and_atomic_accesses_keep_their_number(project, mode):
    text = """
        #include <stdatomic.h>
        int f(volatile int *p, int k) {
            *p; p[1] = 1; p[1] = 2;
            int a = p[2], b = p[2];
            atomic_store((atomic_int *)p + 3, k);
            return a - b + (p[4] & (k - 3));
        }
    """
    unit = project.compile(text, mode)
    result = specialized(unit, "f", f"{ARGUMENTS[mode][1]}=3", timeout=None)
    accesses = [line for line in result.asm if "ptr" in line and "esp" not in line]
    assert len(accesses) == 7 and accesses[5].startswith("xchg")


def test_a_locked_instruction_stays_though_nothing_reads_its_result(project):
    text = "int count; int f(int k) { __atomic_fetch_add(&count, k, __ATOMIC_SEQ_CST); return 1; }"
    result = specialized(project.compile(text), "f", "edi=2")
    assert any(line.startswith("lock add") for line in result.asm)
    assert project.run(result, 'extern int count; int main() { f(2); printf("%d", count); }') == "2"


def test_a_flag_in_an_escaped_frame_is_read_again(project):
    text = """
        void later(volatile int *);
        int f(int k) { volatile int flag; later(&flag); flag = 0; while (!flag); return flag * k; }
    """
    main = """
        #include <signal.h>
        volatile int *flag;
        void ring(int s) { *flag = 7; }
        void later(volatile int *p) { flag = p; signal(SIGALRM, ring); ualarm(1000, 1000); }
        int main() { int got = f(3); ualarm(0, 0); printf("%d", got); }
    """
    assert project.run(specialized(project.compile(text), "f", "edi=3"), main) == "21"


def test_a_slice_waits_for_what_it_reads(project):
    text = "volatile int ready, data; int f(void) { while (!ready); return data; }"
    main = """
        #include <signal.h>
        extern volatile int ready, data;
        void ring(int s) { data = 7, ready = 1; }
        int main() { signal(SIGALRM, ring); ualarm(20000, 0); printf("%d", f()); }
    """
    result = mcsynth.slice(project.compile(text), function="f", to="eax", timeout=0)
    assert project.run(result, main) == "7"


@MODES
@pytest.mark.parametrize("fill", ["fill(key);", "for (int i = 0; i < 4; i++) key[i] = x + i;"])
def test_a_secret_is_still_wiped(project, mode, fill):
    text = f"""
        void fill(volatile unsigned *);
        unsigned use(unsigned x, unsigned k) {{
            volatile unsigned key[4];
            {fill}
            unsigned sum = k;
            while (x--, sum < 9) sum += key[0] + key[1] + key[2] + key[3] & 7 | 1;
            key[0] = 0, key[1] = 0, key[2] = 0, key[3] = 0;
            return sum + x;
        }}
    """
    main = """
        void fill(unsigned *key) { for (int i = 0; i < 4; i++) key[i] = 0x5ec2e7a0 + i; }
        __attribute__((noipa)) int left(void) {
            volatile unsigned junk[64]; int n = 0;
            for (int i = 0; i < 64; i++) n += junk[i] - 0x5ec2e7a1 < 3;
            return n;
        }
        int main() { use(0x5ec2e7a0, 1); printf("%d", left()); }
    """
    unit = project.compile(text, f"{mode} -O1 -fpeel-loops")
    result = specialized(unit, "use", f"{ARGUMENTS[mode][1]}=1", timeout=1)
    assert project.run(result, main) == "0"


def test_a_slice_drops_the_stack_protector_of_a_frame_that_nothing_can_overrun(project):
    unit = project.compile("int f(int x, int k) { return x * k; }", "-fstack-protector-all")
    sliced = mcsynth.slice(unit, function="f", to="eax", timeout=0)
    assert not any("fs:" in line for line in sliced.asm)


def test_stack_probes_stay(project):
    text = "int f(int k) { volatile char big[9000]; big[0] = k; return use(big[0]) + 1; }"
    result = specialized(project.compile(text, "-fstack-clash-protection"), "f", "edi=1")
    assert sum(line.startswith("or ") for line in result.asm) == 2


@pytest.mark.parametrize(
    ("call", "flags"), [("setjmp(place)", "-static"), ("again(place)", "-fcf-protection")]
)
def test_a_call_that_returns_twice_is_refused(project, call, flags):
    text = f"""
        #include <setjmp.h>
        jmp_buf place; int again(void *) __attribute__((returns_twice));
        int main(void) {{
            volatile int stage = 0;
            if ({call}) return stage;
            stage = 1;
            longjmp(place, 1);
        }}
    """
    unit = project.compile(text, flags)
    with pytest.raises(mcsynth.InputError, match=r"setjmp|twice"):
        specialized(project.link(flags) if flags == "-static" else unit, "main")


def test_a_callee_with_a_name_from_the_c_library_may_take_registers(project):
    text = """
        __attribute__((regparm(2))) int rename(int, int);
        int f(int x, int k) { return rename(x + 1, k) + 1; }
    """
    result = specialized(project.compile(text, "-m32 -fno-pic"), "f", "[esp+8]=3")
    (project.folder / "callee.c").write_text(
        "__attribute__((regparm(2))) int rename(int a, int b) { return a * b; }"
    )
    assert project.run(result, 'int main() { printf("%d", f(4, 3)); }', "callee.c") == "16"


def test_a_function_keeps_the_registers_that_its_original_keeps(project):
    text = """
        __attribute__((ms_abi)) int f(int x, int k) {
            register int a asm("esi") = x * k, b asm("edi") = x + k;
            asm volatile("" : "+r"(a), "+r"(b));
            return a - b;
        }
    """
    main = """
        __attribute__((ms_abi)) int f(int, int);
        int main() {
            register long a asm("rsi") = 100, b asm("rdi") = 1000;
            asm volatile("" : "+r"(a), "+r"(b));
            int got = f(5, 3);
            asm volatile("" : "+r"(a), "+r"(b));
            printf("%ld", a + b + got);
        }
    """
    unit = project.compile(text)
    for result in specialized(unit, "f", "edx=3"), mcsynth.slice(unit, function="f", to="eax"):
        assert project.run(result, main) == "1107"


def test_a_request_to_valgrind_is_refused(project):
    unit = project.compile(
        "#include <valgrind/valgrind.h>\nint f() { return RUNNING_ON_VALGRIND; }"
    )
    with pytest.raises(mcsynth.InputError, match="emulator"):
        specialized(unit, "f")


def test_both_take_a_number_of_jobs():
    assert mcsynth.specialize("add eax, ebx", "ebx=1", jobs=2, live_out="eax").instructions == 1
    assert mcsynth.slice("inc eax; inc ebx", to="ebx", jobs=2).instructions == 1
