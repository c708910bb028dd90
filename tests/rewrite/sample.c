/* Far fields, a jump table, strings, globals, thread-local data, a leaf, and an unwinder. */
#include <stdio.h>
#include <unwind.h>

#define APART __attribute__((noinline))

struct state { char buffer[3000]; int a, b, c, d, e; };
struct state shared;
static int table[8] = {3, 1, 4, 1, 5, 9, 2, 6};
static __thread int calls;

APART int mix(struct state *s, int n) {
    s->a += n; s->b ^= s->a; s->c -= s->b; s->d += s->c * 3; s->e |= n;
    return printf("%d\n", s->e + ++calls);
}

APART int leaf(int n) {
    volatile int local[4] = {n, 7, 0, 0};
    local[2] = n > 3 ? 5 : local[1];
    return local[0] + local[2] + table[n & 7];
}

APART int choose(int n) {
    switch (n) {
    case 0: return puts("zero");
    case 1: return mix(&shared, 9);
    case 2: return leaf(5) + 1;
    case 3: return table[3]++;
    case 4: return putchar('x') * 4;
    default: return -1;
    }
}

static _Unwind_Reason_Code count(struct _Unwind_Context *context, void *frames) {
    return ++*(int *)frames, _URC_NO_REASON;
}

int main(void) {
    int frames = 0;
    for (int n = 0; n < 7; n++) printf("%d %d\n", choose(n), leaf(n));
    _Unwind_Backtrace(count, &frames);
    printf("%d %d\n", shared.d, frames);
}
