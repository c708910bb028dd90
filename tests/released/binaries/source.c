unsigned power(unsigned base, unsigned exponent) { unsigned result = 1; while (exponent--) result *= base; return result; }
int clamp(int x, int limit) { if (x > limit) return limit; return x * 5 + (x & 255); }
int sum(const unsigned char *p, int n) { int s = 0; for (int i = 0; i < n; i++) s += p[i] == 10; return s; }
