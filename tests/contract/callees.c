#include <stdio.h>

int outside(int x, char c) { return x * 7 + c; }
void note(const char *text) { puts(text); }
double mixed(int a, double b, long long c, float d) { return a + b * d + (c >> 30); }
int old_style(int a, int b) { return a * 11 + b; }
#ifdef __x86_64__
__attribute__((ms_abi))
#else
__attribute__((regparm(3)))
#endif
int odd(int a, int b, int c) { return a + 10 * b + 100 * c; }
