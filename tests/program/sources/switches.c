/* Cases that fall into one another, so that only their table shows them to be entries. */
int printf(const char *, ...);
static volatile int sink;

__attribute__((noinline)) int choose(int n, int x) {
    switch (n) {
    case 0: sink = x; /* fall through */
    case 1: x *= 7; sink = x; /* fall through */
    case 2: x ^= 0x55; sink = x; /* fall through */
    case 3: x += 9; sink = x; break;
    case 4: x = -x; sink = x; /* fall through */
    case 5: x <<= 2; sink = x; /* fall through */
    case 6: x -= 3; sink = x;
    }
    return x;
}

__attribute__((noinline)) int interpret(const unsigned char *code, int x) {
    static void *const labels[] = {&&twice, &&more, &&end};
    goto *labels[*code++];
twice: x *= 2; sink = x;
more: x += 1; sink = x; goto *labels[*code++];
end: return x;
}

int main(void) {
    for (int n = 0; n < 8; n++)
        printf("%d ", choose(n, n + 40));
    return printf("%d\n", interpret((const unsigned char *)"\0\1\0\2", sink)) < 0;
}
