#include <stdio.h>
int a[9], b[9];
__attribute__((noipa)) void use(int *x, int *y) { printf("%d\n", x == a && y == b); }
__attribute__((noipa)) void f(void) { use(a, b); }
int main(void) { f(); }
