/* Runs functions of `functions.c` beside rebuilt ones. `pairs.h` lists them. */
#include <stdio.h>
#include <string.h>

typedef unsigned u;
extern u grid[16];
u total;
u other(u x) { total ^= x; return x * 9 + 1; }
__attribute__((regparm(3))) u in_registers(u a, u b, u c) { return a + 3 * b + 5 * c; }
u err(u x) { return x + 2; }
u hook(u x) { return x * 2; }
u (*callback)(u) = other;
struct five { u a, b, c, d, e; } made(u x) { return (struct five){x, 2, 3, 4, x * 5}; }

#define COMPARE(type, old, new, is_slice)                                      \
    type old(u, u, u *), new(u, u, u *);                                       \
    for (u x = 0, n = 0; n < 200; x = n++ % 2 ? n : x * 2654435761u + n) {     \
        u state[2][21] = {{x, n, 7, -x}, {x, n, 7, -x}};                       \
        type result[2];                                                        \
        for (int k = 0; k < 2; k++) {                                          \
            for (u i = 0; i < 16; i++) total = grid[i] = i * n;                \
            result[k] = (k ? new : old)(x, is_slice ? n % 7 : 3, state[k]);    \
            memcpy(state[k] + 4, grid, sizeof grid), state[k][20] = total;     \
        }                                                                      \
        if (result[0] != result[1] || (!is_slice && memcmp(state, state + 1, sizeof *state))) \
            return puts(#new " differs"), 1;                                   \
    }

int main(void) {
#include "pairs.h"
}
