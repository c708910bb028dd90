/* Functions with loops, to follow ordinary.c. Each loop is short, whatever the input. */
int total(const int *p, unsigned n) { int sum = 0; for (n &= 7; n--;) sum += *p++; return sum; }
int position(const int *p, int n, int key) {
    for (int i = 0; i < n && i < 9; i++) if (p[i] == key) return i;
    return -1;
}
unsigned ones(unsigned x) { unsigned n = 0; for (; x; x &= x - 1) n++; return n; }
unsigned common_divisor(unsigned a, unsigned b) { while (b) { unsigned r = a % b; a = b; b = r; } return a; }
unsigned hash(const unsigned char *s) { unsigned h = 5381; while (*s) h = h * 33 ^ *s++; return h; }
void scale(int *to, const int *from, unsigned n) { for (unsigned i = 0; i < n % 6; i++) to[i] = from[i] * 3 + i; }
int poll_until(int tries) { int r = 0; for (tries &= 7; tries > 0 && (r = unary(tries)) > 1; tries--) note(r); return r; }
int fold(const int *p, unsigned n, int value) { for (n &= 3; n; n--) value = binary(value, p[n]); return value; }
int depth(const struct node *n) { int d = 0; for (; n && d < 5; n = n->next) d++; return d; }
int in_frame(unsigned i, int x) {
    int squares[4];
    for (int k = 0; k < 4; k++) squares[k] = k * x;
    fill(&squares[1]);
    return squares[i & 3];
}
int interpret(unsigned program, int value) {
    for (; program; program >>= 3)
        switch (program & 7) {
        case 1: value++; break;
        case 2: value *= 5; break;
        case 3: value = unary(value); break;
        case 4: value ^= counter; break;
        case 5: history[value & 7] = program; break;
        case 6: return -value;
        }
    return value;
}
int triangle(unsigned n, int x) {
    int sum = 0;
    for (unsigned i = 0; i < (n & 7); i++) for (unsigned j = 0; j < i; j++) sum += x >> j;
    return sum;
}
