/* Calls a program's `functions` on a stack where every access faults, and plays the other thread.
 *
 * The program links against this library, which holds `main`, so none of this is rewritten. Each
 * line of output starts with the name of the oracle that it belongs to. No line holds an address
 * that depends on the layout of the program or on the run.
 */
#define _GNU_SOURCE
#include <link.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

#ifdef __x86_64__
enum { IP = REG_RIP, SP = REG_RSP, AX = REG_RAX, DX = REG_RDX };
#else
enum { IP = REG_EIP, SP = REG_ESP, AX = REG_EAX, DX = REG_EDX };
#endif
enum { PAGE = 4096, STACK = 16 * PAGE, WATCHED = STACK + PAGE };
enum { TRAP_FLAG = 0x100, FAULT_ON_WRITE = 2, KEY = 0x5ec2e7a1 };

typedef unsigned function(unsigned a, unsigned b, void *record, unsigned *words);
extern function *functions[]; /* up to a null pointer */
unsigned call(unsigned a, unsigned b, function *), checksum(void);

sigjmp_buf recovery;
volatile unsigned *nowhere; /* an access here jumps to `recovery` */
void *device;               /* watched memory outside the stack */
unsigned *probe;            /* an access here shows EAX and EDX, as to a tracer */

static unsigned char watched[WATCHED] __attribute__((aligned(PAGE)));
static unsigned char *code, *shared, *last_shared, *stored;
static size_t code_size, shared_size, expected[2];
static greg_t stack_pointer;

static int within(const void *address, const void *start, size_t size) {
    return (size_t)address - (size_t)start < size;
}

/* Libraries run at full speed. The program's code faults when they return to it. */
static void pause_watching(void) {
    mprotect(watched, WATCHED, PROT_READ | PROT_WRITE);
    mprotect(code, code_size, PROT_READ);
    shared_size = 0;
    stored = NULL;
}

/* Another thread changes this object before each access, until the next call to a library. */
void share(void *object, size_t size) {
    pause_watching();
    shared = object;
    shared_size = size;
}

void get_key(unsigned *key, int words) {
    while (words--) key[words] = KEY;
}

static void count_keys(void) {
    int count = 0;
    for (unsigned *word = (unsigned *)watched; within(word, watched, STACK); word++)
        if (*word == KEY) count++, *word = 0;
    printf("keys %d\n", count);
}

void expect(size_t first, size_t second) {
    expected[0] = first;
    expected[1] = second;
}

void got(size_t first, size_t second) {
    if (first != expected[0] || second != expected[1]) puts("addresses differ");
}

/* A load and a store show the same here as one instruction that does both. */
static void interfere(unsigned char *address) {
    if (address != last_shared) printf("shared access at %tx\n", address - watched);
    last_shared = address;
    *address = *address * 5 + 1;
}

static void step_over_access(unsigned char *address, greg_t *registers) {
    int writes = registers[REG_ERR] & FAULT_ON_WRITE;
    mprotect(watched, WATCHED, PROT_READ | PROT_WRITE);
    if (within(address, shared, shared_size)) interfere(address);
    if (address == (unsigned char *)probe)
        printf("registers %x %x\n", (unsigned)registers[AX], (unsigned)registers[DX]);
    if (writes) stored = address;
    else mprotect(watched, WATCHED, PROT_READ); /* the instruction may go on to write */
    stack_pointer = registers[SP];
    registers[REG_EFL] |= TRAP_FLAG;
}

static void after_step(int signal, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (stored) {
        printf("stores %s %tx\n", registers[SP] == stack_pointer ? "move" : "push", stored - watched);
        if (within(stored, shared, shared_size)) printf("shared store of %x\n", *stored);
    }
    stored = NULL;
    mprotect(watched, WATCHED, PROT_NONE);
    registers[REG_EFL] &= ~TRAP_FLAG;
}

static void on_fault(int signal, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    int in_program = within((void *)registers[IP], code, code_size);
    if (within(info->si_addr, watched, WATCHED)) {
        if (in_program) step_over_access(info->si_addr, registers);
        else pause_watching();
    } else if (in_program && info->si_addr == (void *)registers[IP]) {
        mprotect(code, code_size, PROT_READ | PROT_EXEC);
        mprotect(watched, WATCHED, PROT_NONE);
    } else if (info->si_addr == nowhere) {
        pause_watching();
        siglongjmp(recovery, 1);
    } else {
        abort();
    }
}

static int find_code(struct dl_phdr_info *file, size_t size, void *unused) {
    for (const ElfW(Phdr) *each = file->dlpi_phdr; each < file->dlpi_phdr + file->dlpi_phnum; each++) {
        size_t start = file->dlpi_addr + each->p_vaddr;
        if (each->p_type == PT_LOAD && within(call, (void *)start, each->p_memsz)) {
            code = (unsigned char *)(start & -PAGE);
            code_size = start % PAGE + each->p_memsz;
        }
    }
    return 0;
}

static void run_watched(void) {
    static const unsigned edges[] = {0, 1, 2, 3, 7, 128, 65535, -1u / 2, 1u << 31, -1u, 12345};
    pause_watching();
    for (unsigned n = 0; n < 121; n += 7)
        for (function **each = functions; *each; each++) {
            unsigned result = call(edges[n % 11], edges[n / 11], *each);
            count_keys();
            printf("results %x %x\n", result, checksum());
        }
    fflush(stdout);
    _Exit(0);
}

static void handle(int signal, void (*handler)(int, siginfo_t *, void *)) {
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaction(signal, &action, NULL);
}

int main(void) {
    static char handlers_stack[STACK];
    sigaltstack(&(stack_t){.ss_sp = handlers_stack, .ss_size = STACK}, NULL);
    handle(SIGSEGV, on_fault);
    handle(SIGTRAP, after_step);
    dl_iterate_phdr(find_code, NULL);
    nowhere = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    device = watched + STACK;
    probe = (unsigned *)(watched + WATCHED) - 1;

    ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = watched, .ss_size = STACK};
    makecontext(&context, run_watched, 0);
    return setcontext(&context);
}
