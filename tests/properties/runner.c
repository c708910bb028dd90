/* Runs functions on seeded inputs, and prints a digest of all that each run lets a caller see.
 * A digest is 0 if the run crashed or did not end. A variant runs only on the inputs that the
 * original before it survived, and stops at its first difference.
 */
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

typedef uintptr_t word;
enum { INPUTS = 400, ARENA = 64, ARGUMENTS = 10, CALLERS = 8, BELOW = 128, STACK = 1 << 16 };
#define arena ((word *)0x20000000)
#define stack ((word *)(0x21000000 + STACK) - 64) /* at the call */

extern const struct subject { word function, is_original, result_masks[2]; } subjects[];
extern char __start_state[], __stop_state[], etext[], edata[];
extern int counter, limit;
int verbosity, last_error;
word registers[6], ending[9], own_stack, target;
static uint64_t digest, drawn;
static sigjmp_buf stopped;

static uint64_t mixed(uint64_t x) { x *= 0x9e3779b97f4a7c15; return (x ^ x >> 29) * 0xbf58476d1ce4e5b9 >> 1; }
static void record(uint64_t x) { digest = mixed(digest ^ x) + 1; }
static uint64_t draw(void) { return mixed(++drawn) >> 3 ^ mixed(~drawn) << 33; }

static word number(void) {
    static const word edges[] = {-1, -2, 0x7fffffff, 0x80000000, 0xffffffff, 255, 256, 0x800, 0xffff, 400};
    switch (draw() % 6) {
    case 0: return draw() % 2;
    case 1: case 2: return draw() % 13;
    case 3: return draw() % 128;
    case 4: return edges[draw() % 10];
    default: return draw() >> draw() % 2 * 32 | 0x40000000; /* above all that is mapped here */
    }
}

/* Compilers order the variables as they like, so their sum counts. */
static void record_memory(void) {
    uint64_t sum = 0;
    for (uint32_t *at = (uint32_t *)__start_state; (char *)at < __stop_state; at++) sum += mixed(*at);
    for (int i = 0; i < ARENA; i++) record(arena[i]);
    record(sum), record(verbosity), record(last_error);
}

/* A callee records its arguments and memory, and then changes all that it may. */
static int callee(int name, void *frame, int count, int *arguments) {
    record(name), record((word)frame % 16), record_memory();
    while (count--) record(arguments[count]);
    counter = number(), arena[draw() % ARENA] ^= 8;
    return number();
}
#ifdef __x86_64__
#define CLOBBER asm volatile("mov $-99, %rcx; mov %rcx, %rdx; mov %rcx, %rsi; mov %rcx, %rdi;" \
                             "mov %rcx, %r8; mov %rcx, %r9; mov %rcx, %r10; mov %rcx, %r11")
#else
#define CLOBBER asm volatile("mov $-99, %ecx; mov %ecx, %edx")
#endif
#define CALLEE(first, ...) \
    int given[] = {first, __VA_ARGS__}; \
    int result = callee(__LINE__, __builtin_frame_address(0), sizeof given / sizeof *given, given); \
    first = 0; \
    CLOBBER
__attribute__((section("fixed"))) /* so that its address is the same in each program */
int unary(int a) { CALLEE(a); return result; }
int binary(int a, int b) { CALLEE(a, b); return result; }
int many(int a, int b, int c, int d, int e, int f, int g, int h) { CALLEE(g, a, b, c, d, e, f, h); return result; }
int measure(const char *s) { int a = *s; CALLEE(a); return result; }
void note(int a) { CALLEE(a); }
void fill(int *p) { int a = *p; *p = number(); CALLEE(a); }
void fail(int a) { CALLEE(a); siglongjmp(stopped, -1); }

void enter(void);
#ifdef __x86_64__
asm(".intel_syntax noprefix; .text; enter:"
    ".irp r, rbx, rbp, r12, r13, r14, r15; push \\r; .endr; mov [own_stack], rsp; mov esp, 0x2100fe00\n"
    "n = 0; .irp r, rdi, rsi, rdx, rcx, r8, r9; mov \\r, [registers + n]; n = n + 8; .endr\n"
    ".irp r, rax, r10, r11, rbx, rbp, r12, r13, r14, r15; n = n + 1; mov \\r, 0x1234567890abcd * n; .endr\n"
    "cmp eax, ebx; call [target]\n"
    "n = 0; .irp r, rax, rdx, rsp, rbx, rbp, r12, r13, r14, r15; mov [ending + n], \\r; n = n + 8; .endr\n"
    "mov rsp, [own_stack]; .irp r, r15, r14, r13, r12, rbp, rbx; pop \\r; .endr; ret; .att_syntax");
#else
asm(".intel_syntax noprefix; .text; enter:"
    ".irp r, ebx, ebp, esi, edi; push \\r; .endr; mov [own_stack], esp; mov esp, 0x2100ff00\n"
    "n = 48; .irp r, eax, ecx, edx, ebx, ebp, esi, edi; n = n + 1; mov \\r, 0x1abcdef * n; .endr\n"
    "cmp eax, ebx; call [target]\n"
    "n = 0; .irp r, eax, edx, esp, ebx, ebp, esi, edi; mov [ending + n], \\r; n = n + 4; .endr\n"
    "mov esp, [own_stack]; .irp r, edi, esi, ebp, ebx; pop \\r; .endr; ret; .att_syntax");
#endif

static word value(int input) {
    if (draw() % 7 >= input % 8) return number();
    return draw() % 8 ? (word)&arena[draw() % (ARENA - 12)] : (word)unary * (input % 3 == 0);
}

static uint64_t run(const struct subject *subject, int input) {
    digest = 1, drawn = (uint64_t)input << 32, target = subject->function;
    for (int i = 0; i < ARENA; i++) arena[i] = value(input);
    for (int i = 0; i < 6; i++) registers[i] = value(input);
    for (int i = -BELOW; i < ARGUMENTS + CALLERS; i++) stack[i] = i < 0 ? draw() : value(input);
    counter = number(), limit = number(), verbosity = number(), last_error = number();
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 20000}, 0);
    int reason = sigsetjmp(stopped, 0);
    if (reason) return reason < 0 ? digest : 0;
    enter();
    for (int i = 0; i < 9; i++) {
        word held = ending[i] & (i < 2 ? subject->result_masks[i] : -1);
        record(held >= (word)etext && held < (word)edata ? *(char *)held : held); /* a string's place is free */
    }
    for (int i = ARGUMENTS; i < ARGUMENTS + CALLERS; i++) record(stack[i]);
    record_memory();
    return digest;
}

static void stop(int signal) { siglongjmp(stopped, signal); }

int main(void) {
    static char for_handlers[1 << 16], state[1024];
    static const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGVTALRM};
    int access = PROT_READ | PROT_WRITE, fixed = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    uint64_t wanted[INPUTS], *got = mmap(0, sizeof wanted, access, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    mmap(arena, 4096, access, fixed, -1, 0), mmap((void *)0x21000000, STACK, access, fixed, -1, 0);
    sigaltstack(&(stack_t){.ss_sp = for_handlers, .ss_size = sizeof for_handlers}, 0);
    for (int i = 0; i < 6; i++)
        sigaction(signals[i], &(struct sigaction){.sa_handler = stop, .sa_flags = SA_ONSTACK | SA_NODEFER}, 0);
    memcpy(state, __start_state, __stop_state - __start_state);
    for (const struct subject *subject = subjects; subject->function; subject++) {
        memset(got, 0, sizeof wanted);
        if (!fork()) {
            alarm(20);
            for (int i = 0; i < INPUTS; i++) {
                if (!subject->is_original && !wanted[i]) continue;
                memcpy(__start_state, state, __stop_state - __start_state);
                memset(arena, 0, 4096);
                if ((got[i] = run(subject, i)) != wanted[i] && !subject->is_original) break;
            }
            _exit(0);
        }
        wait(0);
        if (subject->is_original) memcpy(wanted, got, sizeof wanted);
        for (int i = 0; i < INPUTS; i++) printf("%llx ", (unsigned long long)got[i]);
        puts("");
    }
}
