/* Loop-free functions of the kinds that programs are made of. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define STATE __attribute__((section("state"))) /* where a test can find all variables */

int unary(int);
int binary(int, int);
void note(int);
void fill(int *);
int measure(const char *);
int many(int, int, int, int, int, int, int, int);
_Noreturn void fail(int);
extern int verbosity, last_error;

STATE int counter = 1, limit = 100, history[8] = {2, 3, 4, 5, 6, 7, 8, 9};
STATE static uint32_t seed = 10;

struct point { int x, y; };
struct box { struct point low, high; };
struct node { struct node *next, *previous; int key; };
struct buffer { unsigned char *data; size_t used, size; };
struct header { unsigned version : 4, length : 12, urgent : 1; };
struct ring { unsigned head, tail; int items[8]; };
struct object { int references; int (*method)(int); };

/* Arithmetic */
int polynomial(int x) { return 3 * x * x + 5 * x - 7; }
unsigned average(unsigned a, unsigned b) { return (a & b) + ((a ^ b) >> 1); }
int midpoint(int low, int high) { return low + (high - low) / 2; }
size_t align_up(size_t n, size_t alignment) { return (n + alignment - 1) & ~(alignment - 1); }
unsigned divide_up(unsigned a, unsigned b) { return (a + b - 1) / b; }
int to_celsius(int fahrenheit) { return (fahrenheit - 32) * 5 / 9; }
unsigned last_digit(unsigned n) { return n % 10; }
int seconds(int h, int m, int s) { return h * 3600 + m * 60 + s; }
int wrap(int a, int n) { int r = a % n; return r < 0 ? r + n : r; }
int32_t fixed_multiply(int32_t a, int32_t b) { return (int64_t)a * b >> 16; }
uint64_t add_wide(uint64_t a, uint32_t b) { return a + b + 1; }
int determinant(int a, int b, int c, int d) { return a * d - b * c; }

/* Bits */
uint32_t rotate(uint32_t x, unsigned n) { return x << (n & 31) | x >> (-n & 31); }
uint32_t mix(uint32_t h) { h ^= h >> 16; h *= 0x45d9f3b; h ^= h >> 13; return h; }
uint32_t swap_bytes(uint32_t x) { return x << 24 | (x & 0xff00) << 8 | (x >> 8 & 0xff00) | x >> 24; }
bool is_power_of_two(unsigned x) { return x && !(x & (x - 1)); }
unsigned field(unsigned word, int low, int width) { return word >> low & ((1u << width) - 1); }
unsigned with_flag(unsigned flags, unsigned flag, int on) { return on ? flags | flag : flags & ~flag; }
int log_two(unsigned x) { return x ? 31 - __builtin_clz(x) : -1; }
uint32_t zigzag(int32_t n) { return (uint32_t)n << 1 ^ n >> 31; }
uint32_t colour(int r, int g, int b) { return (r & 255) << 16 | (g & 255) << 8 | (b & 255); }

/* Conditions */
int clamp(int x, int low, int high) { return x < low ? low : x > high ? high : x; }
int sign(long x) { if (x > 0) return 1; if (x < 0) return -1; return 0; }
int largest(int a, int b, int c) { int m = a; if (b > m) m = b; if (c > m) m = c; return m; }
unsigned distance(unsigned a, unsigned b) { return a > b ? a - b : b - a; }
bool is_leap(unsigned year) { return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0); }
unsigned saturating_add(unsigned a, unsigned b) { unsigned s = a + b; return s < a ? ~0u : s; }
int hex_value(int c) {
    if (c >= '0' && c <= '9') return c - '0';
    if (c >= 'a' && c <= 'f') return c - 'a' + 10;
    return -1;
}
int utf8_length(uint32_t c) { return c < 0x80 ? 1 : c < 0x800 ? 2 : c < 0x10000 ? 3 : 4; }
bool fits(size_t start, size_t size, size_t total) { return start <= total && size <= total - start; }
bool is_earlier(int64_t a, int64_t b) { return a < b; }

/* Small types */
char lower(char c) { return c >= 'A' && c <= 'Z' ? c + 32 : c; }
bool is_space(unsigned char c) { return c == ' ' || c == '\t' || c == '\n' || c == '\r'; }
uint16_t swap_halves(uint16_t x) { return x << 8 | x >> 8; }
uint8_t to_byte(int x) { return x < 0 ? 0 : x > 255 ? 255 : x; }
int16_t mix_samples(int16_t a, int16_t b) { return (a + b) / 2; }
uint8_t blend(uint8_t a, uint8_t b, uint8_t t) { return (a * (255 - t) + b * t) >> 8; }
int choose(bool first, int a, int b) { return first ? a : b; }
uint16_t fold_checksum(uint32_t sum) { sum = (sum & 0xffff) + (sum >> 16); return ~(sum + (sum >> 16)); }

/* Pointers and structures */
void exchange(int *a, int *b) { int t = *a; *a = *b; *b = t; }
uint32_t read_big(const uint8_t *p) { return (uint32_t)p[0] << 24 | p[1] << 16 | p[2] << 8 | p[3]; }
void write_little(uint8_t *p, unsigned x) { p[0] = x; p[1] = x >> 8; }
int compare_keys(const struct node *a, const struct node *b) { return (a->key > b->key) - (a->key < b->key); }
int area(const struct box *b) { return (b->high.x - b->low.x) * (b->high.y - b->low.y); }
bool contains(const struct box *b, int x, int y) {
    return x >= b->low.x && x < b->high.x && y >= b->low.y && y < b->high.y;
}
void translate(struct point *p, int dx, int dy) { p->x += dx; p->y += dy; }
void unlink_node(struct node *n) { n->previous->next = n->next; n->next->previous = n->previous; }
void insert_after(struct node *at, struct node *n) { n->next = at->next; n->previous = at; at->next = n; }
int key_or(const struct node *n, int otherwise) { return n ? n->key : otherwise; }
int put_byte(struct buffer *b, int c) { if (b->used >= b->size) return -1; b->data[b->used++] = c; return 0; }
void set_length(struct header *h, unsigned n) { h->length = n; h->urgent = n > 100; }
bool ring_pop(struct ring *r, int *out) {
    if (r->head == r->tail) return false;
    *out = r->items[r->tail++ % 8];
    return true;
}
void copy_box(struct box *to, const struct box *from) { *to = *from; }
int manhattan(struct point a, struct point b) {
    int dx = a.x - b.x, dy = a.y - b.y;
    return (dx < 0 ? -dx : dx) + (dy < 0 ? -dy : dy);
}
void order(int *a, int *b) { if (*a > *b) { int t = *a; *a = *b; *b = t; } }

/* Variables and tables */
int next_number(void) { return ++counter; }
int set_limit(int n) { int old = limit; if (n > 0) limit = n; return old; }
uint32_t next_random(void) { seed = seed * 1103515245 + 12345; return seed >> 16 & 0x7fff; }
void remember(int x) { history[counter++ & 7] = x; }
bool is_verbose(int level) { return verbosity >= level; }
int set_error(int code) { last_error = code; return -1; }
char hex_digit(unsigned n) { return "0123456789abcdef"[n & 15]; }
int days_in(unsigned month) {
    static const unsigned char days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    return month < 12 ? days[month] : 0;
}

/* Switches */
int apply(int operator, int a, int b) {
    switch (operator) {
    case 0: return a + b;
    case 1: return a - b;
    case 2: return a & b;
    case 3: return a | b;
    case 4: return a ^ b;
    default: return 0;
    }
}
int size_of(int type) {
    switch (type) {
    case 1: case 2: return 1;
    case 3: return 2;
    case 4: case 6: return 4;
    case 5: return 8;
    default: return -1;
    }
}
int unescape(int c) {
    switch (c) { case 'n': return '\n'; case 't': return '\t'; case '0': return 0; default: return c; }
}
bool is_vowel(int c) {
    switch (c) { case 'a': case 'e': case 'i': case 'o': case 'u': return true; default: return false; }
}
const char *level_name(int level) {
    switch (level) { case 0: return "debug"; case 1: return "info"; case 2: return "warning"; case 3: return "error"; }
    return "unknown";
}
void step(struct point *p, int direction) {
    switch (direction) { case 0: p->y--; break; case 1: p->x++; break; case 2: p->y++; break; case 3: p->x--; }
}

/* Calls */
int successor_of(int x) { return unary(x) + 1; }
int reversed(int a, int b) { return binary(b, a); }
int sum_of_two(int a, int b) { int first = unary(a); return first + unary(b); }
int checked(int x) { if (x < 0) fail(x); return x * 2; }
void trace(int level, int x) { if (level <= limit) note(x); }
int retry(int x) { int r = unary(x); return r < 0 ? unary(x + 1) : r; }
int through_local(void) { int x = 0; fill(&x); return x; }
int length_or_zero(const char *s) { return s ? measure(s) : 0; }
int greeting_length(void) { return measure("hello") * 2; }
void release(struct object *o) { if (--o->references == 0) note(0); }
int invoke(struct object *o, int x) { return o->method ? o->method(x) : -1; }
int spread(int a, int b) { return many(a, b, 1, 2, 3, 4, a + b, a - b); }

/* Floating point */
double interpolate(double a, double b, double t) { return a + (b - a) * t; }
float scaled(int x, float factor) { return x * factor; }
