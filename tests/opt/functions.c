/* Each has tempted a rebuilder into a wrong result or a refusal. `compare.c` defines the rest. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef unsigned u;
#define NARROW(name) u name(u x, u y, u *out)
#define WIDE(name) unsigned long long name(u x, u y, u *out)
#define APART __attribute__((noinline))

extern u total, other(u), (*callback)(u);
struct five { u a, b, c, d, e; } made(u);
u in_registers(u, u, u) __attribute__((regparm(3))), err(u);
extern u absent __attribute__((weak));
const u table[8] = {3, 1, 4, 1, 5, 9, 2, 6};
u grid[16];
static u calls;
static u *const to[2] __attribute__((section(".data.rel.ro"))) = {grid, &total};
APART static u by_way_of(u a) { return other(a + 1); }
APART u counted(u a) { calls += a; return a * 3; }
APART __attribute__((weak)) u hook(u a) { return a + 1; }

WIDE(shifted) { return ((unsigned long long)x << 32 | ~x) >> y; }
WIDE(extended) { return (long long)(int)x * (int)y - 5; }
NARROW(divided) { return (int)x / (int)(y + 2) + (y + 100) % (x | 1); }
NARROW(before_table) { long c = out[2] + 293 + (x & 7); return grid[c - 300] = table[c - 300] + y; }
NARROW(foreign_pointer) { return *to[y & 1] += x; }
NARROW(own_table) { static const u primes[4] = {2, 3, 5, 7}; return primes[x & 3] * y; }
NARROW(aliased) { u *p = out + (x & 1), *q = out + (y & 1); *p = x, *q = y + 5; return *p; }
NARROW(callee_pops) { u k = x * y; struct five f = made(x); return f.e * other(k) + k; }
NARROW(callee_is_kept) { return counted(x) + counted(y) + x; }
NARROW(callee_is_weak) { return hook(x) * y; }
NARROW(callee_is_regparm) { return in_registers(x + 1, y, out[1]) + x; }
NARROW(callee_is_named_err) { if (x & 1) x += err(y); return out[0] = x; }
NARROW(weak_is_absent) { return &absent ? absent : x; }
NARROW(truncated) { volatile double half = (int)x * 0.5; return (int)half + y; }
NARROW(tail_call) { out[0] = y; return other(x * y); }
NARROW(inlined_tail_call) { return by_way_of(x) + y; }
NARROW(through_pointer) { return callback(x + y) + 1; }
NARROW(printed) { char text[32]; snprintf(text, 32, "%u-%u", x, y); return strlen(text) + text[1]; }
NARROW(cleared) { u a[64] = {0}; a[x & 63] = y; return a[3] + a[y]; }
NARROW(vectorized) { u sum = 0; for (u i = 0; i < 8; i++) sum += grid[i] += x + y; return sum; }
NARROW(floating) { long double q = (int)(x & 1023); out[0] = (int)(q / (int)(y + 1)); return q > 9; }
NARROW(checked) { assert(out[2] == 7); out[0] = x; return x + y; }
