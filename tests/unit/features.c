/* One function for each thing that a loader must take. driver.c calls them. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct pair { long a, b, c; };
extern int outside(int);
extern struct pair make_pair(int);
extern void missing(void) __attribute__((weak));

__thread int shared_count = 3;
static __thread int own_count, other_count;
static int calls;
static const short squares[] = {0, 1, 4, 9, 16, 25, 36, 49};
static const short twin[] = {0, 1, 4, 9, 16, 25, 36, 49};
static const char *const words[] = {"zero", "one", "two"};

__attribute__((noinline)) static int helper(int x, int y) { return calls++ + x * y; }

int dispatch(int x, int y) {
    switch (x) {
    case 0: return outside(1);
    case 1: return y * 3;
    case 2: return outside(y) + 2;
    case 3: y++;
    case 4: return helper(y, 5);
    case 6: abort();
    case 7: return strlen(words[y % 3]);
    }
    return -1;
}

int interpret(const unsigned char *code) {
    for (int total = 0;; code++)
        switch (*code) {
        case 0: return total;
        case 1: total += outside(total); break;
        case 2: total ^= 0x55; break;
        case 3: total <<= 1; break;
        case 4: total -= 7; break;
        case 5: total = helper(total, 3); break;
        default: __builtin_unreachable();
        }
}

int biased(char letter) { return squares[letter - 'a']; }
const short *table(int which) { return which ? squares : twin; }
int threads(int x) { own_count += x; other_count ^= x; return shared_count += own_count + other_count; }
int maybe(int x) { return x > 3 ? outside(x) : 0; }
int optional(void) { if (missing) missing(); return 1; }
long sum_of_pair(int x) { struct pair p = make_pair(x); return p.a + p.b + outside(p.c); }
struct pair swapped(struct pair p) { return (struct pair){p.c, p.a, p.b}; }
double scaled(double x, int n) { while (n--) x = x * 1.5 + 0.25; return x; }
int factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }
int through(int (*f)(int), int x) { return f(x + 1); }

int formatted(int x) {
    char text[40];
    snprintf(text, sizeof text, "%d and %s", x, words[x % 3]);
    return strlen(text) + text[1];
}

int total(int n, ...) {
    va_list list;
    int sum = 0;
    va_start(list, n);
    while (n--) sum += va_arg(list, int);
    va_end(list);
    return sum;
}

int grown(int n) {
    char *room = __builtin_alloca(n);
    memset(room, 1, n);
    return outside(room[n - 1]);
}

int checked(int x) {
    if (x < 0) { fprintf(stderr, "negative: %d\n", x); exit(3); }
    return outside(x) + 1;
}
