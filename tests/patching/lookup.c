#include <stdio.h>
#include <stdlib.h>

#define APART __attribute__((noipa))

int table[8] = {10, 11, 12, 13, 14, 15, 16, 17};
int calls;

APART int lookup(unsigned index) { return table[index]; }

APART int divide(int a, int b) { return a / b; }

APART int sign(int x) {
    if (x < 0) {
        puts("negative");
        return -1;
    }
    return x != 0;
}

APART void fail(void) { _Exit(7); }

int run(int a, int b) {
    for (int i = 0; i < 3; i++) {
        void *volatile block = malloc(8);
        free(block);
    }
    int found = lookup(a & 7), quotient = divide(a, b), side = sign(a);
    printf("%d %d %d %d\n", found, quotient, side, calls);
    return 0;
}

#ifndef LIBRARY
int main(int count, char **words) { return run(atoi(words[1]), atoi(words[2])); }
#endif
