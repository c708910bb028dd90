/* Functions of many conventions, with callers that the compiler fits to them. */
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

#define APART __attribute__((noinline))
#ifdef __x86_64__
#define UNUSUAL __attribute__((ms_abi))
#else
#define UNUSUAL __attribute__((regparm(3)))
#endif

struct pair { long a, b; };
struct big { int v[9]; };

int outside(int, char);
void note(const char *);
double mixed(int, double, long long, float);
UNUSUAL int odd(int, int, int);
int old_style();

APART static int leaf(int x) { return x * 3 + 1; }
APART int global_leaf(int x) { return x ^ 77; }
APART static int ignores_second(int x, int unused, int z) { return x - z; }
APART static bool exceeds(int x, int y) { return x > y; }
APART static long long flips_low(long long x) { return x ^ 1; }
APART static int first_of(const struct big *p) { return p->v[0] + p->v[3]; }
APART static int picks(struct big by_value, int i) { return by_value.v[i & 7]; }
APART static int many(int a, int b, int c, int d, int e, int f, int g, int h) {
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h;
}
APART static int sums(int n, ...) {
    va_list rest;
    int total = 0;
    va_start(rest, n);
    while (n--) total += va_arg(rest, int);
    va_end(rest);
    return total;
}
APART static int falls(int n, int k) { return n ? falls(n - 1, k + 1) * 3 + leaf(k) : k; }
APART bool is_small(int x) { return x < 9; }
APART short halves(int x) { return x / 2; }
APART long long widens(int x) { return x * 0x123456789LL; }
APART struct pair pairs(long x) { return (struct pair){x + 1, x * 5}; }
APART double scales(double x, int n) { return x * n; }
APART void notes(const char *text) { note(text); }
APART int passes(int x) { return outside(x, 'a') + 1; }
APART int mixes(int x) { return mixed(x, 1.5, 1LL << 33, 2.0f); }
APART UNUSUAL int passes_oddly(int a, int b, int c) { return odd(a, b, c); }
APART int calls_oddly(int a) { return odd(a, a + 1, 7) + 1; }
APART int calls_old_style(int a) { return old_style(a, 4) + 1; }
APART int through(int (*f)(int), int x) { return f(x + 1) + 2; }

APART static int wraps(int x) { return global_leaf(x) + 1; }
APART int passes_kept(int a, int b, int c, int d) { return many(wraps(a), b, c, d, a, b, c, d); }

APART int keeps_values(int a, int b, int c, int d) {
    int x = leaf(a), y = global_leaf(b);
    return outside(c, d) + x * y + a * b;
}

int main(int n, char **words) {
    struct big big = {{n, 2, 3, 4, 5, 6, 7, 8, 9}};
    struct pair pair = pairs(n);
    notes("start");
    printf("%d %d\n", keeps_values(n, n + 1, n + 2, n + 3), ignores_second(n, n * 2, n + 5));
    printf("%llx %llx %d\n", flips_low(widens(n)), widens(-n), exceeds(n * 5, n + 1));
    printf("%d %d %d\n", first_of(&big), picks(big, n), many(n, n, n + 2, n, n, n, n + 6, n + 7));
    printf("%d %d %d %d\n", sums(3, n, 2, 3), falls(n + 3, n), is_small(n), halves(-n * 9));
    printf("%ld %ld %g\n", pair.a, pair.b, scales(2.5, n));
    printf("%d %d %d\n", passes(n), mixes(n), passes_oddly(n, n + 1, n + 2));
    printf("%d %d %d\n", calls_oddly(n), calls_old_style(n), through(global_leaf, n) + passes_kept(n, 2 * n, 3 * n, 4 * n));
    return 0;
}
