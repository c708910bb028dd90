/* Calls features.c one instruction at a time, and unwinds the stack at each that lies in it. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unwind.h>

struct pair { long a, b, c; };
int dispatch(int, int), interpret(const unsigned char *), biased(char), threads(int), maybe(int);
int optional(void), factorial(int), through(int (*)(int), int), formatted(int), total(int, ...);
int grown(int), checked(int);
const short *table(int);
long sum_of_pair(int);
struct pair swapped(struct pair);
double scaled(double, int);

int outside(int x) { return x * 7 + 1; }
struct pair make_pair(int x) { return (struct pair){x, x + 1, x + 2}; }

static long results[64], *next = results, steps, lost;
static void *wanted;

static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *found) {
    *(int *)found |= (void *)_Unwind_GetIP(context) == wanted;
    return _URC_NO_REASON;
}

static void on_step(int signal, siginfo_t *step, void *context) {
    static void *const watched[] = {dispatch, interpret, biased, threads, maybe, optional, factorial,
        through, formatted, total, grown, checked, table, sum_of_pair, swapped, scaled};
    void *function = _Unwind_FindEnclosingFunction((char *)step->si_addr + 1);
    for (int at = 0, found = 0; at < sizeof watched / sizeof *watched; at++)
        if (watched[at] == function) {
            _Unwind_Backtrace(visit, &found);
            steps++;
            lost += !found;
        }
}

__attribute__((noinline)) static void work(void) {
    wanted = __builtin_return_address(0);
    for (int x = -1; x < 9; x++) *next++ = x == 6 ? 0 : dispatch(x, x + 4);
    *next++ = interpret((const unsigned char *)"\1\2\3\4\5\1");
    *next++ = biased('e') + (table(0) != table(1)) + table(0)[3];
    *next++ = threads(4), *next++ = threads(5), *next++ = maybe(2) + maybe(5) + optional();
    *next++ = sum_of_pair(3) + swapped(make_pair(1)).b;
    *next++ = scaled(2, 3) * 100 + factorial(5) + through(outside, 2);
    *next++ = total(3, 10, 20, 30) + grown(40) + checked(1);
}

#ifdef __x86_64__
#define set_flags __builtin_ia32_writeeflags_u64
#elif defined __aarch64__
#define set_flags(flags)  /* a program cannot step through itself */
#else
#define set_flags __builtin_ia32_writeeflags_u32
#endif

int main(int count, char **words) {
    formatted(0), work();  /* the loader binds its symbols */
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, 0);
    if (count > 1) set_flags(0x300);
    work();
    set_flags(0x200);
    for (long *each = results; each < next; each++) printf("%ld\n", *each);
    printf("%d stepped: %d, lost: %ld\n", formatted(17), steps > 200, lost);
}
