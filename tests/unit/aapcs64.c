/* What AArch64's calling convention and linkers need of new code. It prints what it computes. */
#include <stdarg.h>
#include <stdio.h>

#define APART __attribute__((noinline))

struct large { long a, b, c; };
struct floats { double a, b, c, d; };

__thread int per_thread = 3;
int counter;
struct __attribute__((packed)) { char tag; long odd; } unaligned = {1, 2};

APART int next(int x) { return x * 7 + counter++; }
APART struct large large(long x) { return (struct large){x, next(x), x + 2}; }
APART struct large passed_on(long x) { return large(x + 1); }
APART struct floats spread(double x) { return (struct floats){x, x * 2, x + 0.1, -x}; }
APART double kept_across(double x, double y) { return x * next(1) + y * next(2) + x; }
APART __int128 wide(long a, long b) { return (__int128)a * b + next(0); }
APART int threads(int x) { return per_thread += next(x); }
APART int atomic(int x) { return __atomic_add_fetch(&counter, x, __ATOMIC_SEQ_CST); }
APART long packed(long x) { return unaligned.odd += x + unaligned.tag; }
APART int through(int (*f)(int), int x) { return f(x + 1); }

APART long stacked(long a, long b, long c, long d, long e, long f, long g, long h, char i, long j) {
    return a + h * next(i) - j;
}
APART long stacks(long x) { return stacked(x, 1, 2, 3, 4, 5, 6, 7, 8, x) + 1; }

APART double total(int n, ...) {
    va_list list;
    double sum = 0;
    va_start(list, n);
    while (n--) sum += va_arg(list, int), sum *= va_arg(list, double);
    va_end(list);
    return sum;
}

APART int choose(int x, int y) {
    switch (x) {
    case 0: return next(y) + 1;
    case 1: y *= 3;
    case 2: return y & 4 ? next(2) : y;
    case 3: return next(y) ^ 5;
    case 4: return y - 9;
    case 5: return next(next(y)) + 1;
    case 6: return y << 3;
    }
    return -1;
}

/* Each frame record leads to the next, as far as main's. */
static void **outermost;
APART int records(void) {
    int count = 0;
    for (void **at = __builtin_frame_address(0); at != outermost; at = *at) count++;
    return count;
}
APART int inner(int x) { return records() + x; }
APART int outer(int x) { return inner(x) * 2; }

int main(void) {
    outermost = __builtin_frame_address(0);
    struct large some = passed_on(4);
    struct floats more = spread(1.5);
    __int128 product = wide(1L << 62, 12);
    printf("%ld %ld %ld %g %g %g %g\n", some.a, some.b, some.c, more.a, more.b, more.c, more.d);
    printf("%ld %ld %g\n", (long)(product >> 64), (long)product, kept_across(0.5, 3));
    printf("%d %d %ld %d\n", threads(2), atomic(3), packed(4), through(next, 5));
    printf("%ld %g %d\n", stacks(9), total(2, 1, 2.5, 3, 0.5), outer(0));
    for (int x = -1; x < 8; x++) printf("%d\n", choose(x, x + 3));
}
