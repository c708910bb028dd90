/* Preloaded, this steps through a program. Before each instruction it scrambles what the file
   $PLAN says is dead, and it ends the program if control enters the middle of a window. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __x86_64__
#define REG_IP REG_RIP
static const int registers[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP,
    REG_RSP, REG_R8, REG_R9, REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
#else
#define REG_IP REG_EIP
static const int registers[] = {
    REG_EAX, REG_ECX, REG_EDX, REG_EBX, REG_ESP, REG_EBP, REG_ESI, REG_EDI};
#endif

/* One for each address. `behind` is the way back to the only instruction that may come before. */
static const struct { unsigned short dead_registers, dead_flags, behind; } *plan;
static size_t count, base, previous, noise = 1;

static void step(int signal, siginfo_t *information, void *context) {
    greg_t *state = ((ucontext_t *)context)->uc_mcontext.gregs;
    const unsigned char *code = (void *)state[REG_IP];
    size_t address = state[REG_IP] - base;
    if (address < count) {
        if (plan[address].behind && previous != address - plan[address].behind) _exit(99);
        noise = noise * 1103515245 + 12345;
        for (size_t n = 0; n < sizeof registers / sizeof *registers; n++)
            if (plan[address].dead_registers >> n & 1) state[registers[n]] = noise + n;
        state[REG_EFL] ^= noise >> 12 & plan[address].dead_flags;
    }
    /* No trap comes between a system call and the instruction after it. */
    previous = address + 2 * (code[0] == 0x0f && code[1] == 0x05);
    state[REG_EFL] |= 0x100;
}

static int find(struct dl_phdr_info *loaded, size_t size, void *name) {
    base = loaded->dlpi_addr;
    return strstr(loaded->dlpi_name, name) != NULL;
}

__attribute__((constructor)) static void begin(void) {
    int file = open(getenv("PLAN"), O_RDONLY);
    count = lseek(file, 0, SEEK_END) / sizeof *plan;
    plan = mmap(NULL, count * sizeof *plan, PROT_READ, MAP_PRIVATE, file, 0);
    dl_iterate_phdr(find, getenv("LIBRARY") ? getenv("LIBRARY") : "");
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = step, .sa_flags = SA_SIGINFO}, NULL);
    raise(SIGTRAP);
}
