// Exceptions that pass through frames with destructors and with values in saved registers.
extern "C" int printf(const char *, ...);
static unsigned total;

struct Guard {
    int weight;
    ~Guard() { total = total * 31 + weight; }
};

__attribute__((noinline)) int descend(int depth, int value) {
    Guard guard{depth ^ value};
    if (depth == 0 && value % 3 == 0) throw value;
    if (depth == 0 && value % 5 == 0) throw 0.5 * value;
    return depth ? descend(depth - 1, value * 7 % 1001 + depth) + guard.weight : value;
}

int main() {
    for (int round = 0; round < ROUNDS; round++) {
        try {
            total += descend(round % 6, round);
        } catch (int thrown) {
            total ^= thrown + round;
        } catch (double thrown) {
            total -= (int)thrown;
        }
    }
    return printf("%u\n", total) < 0;
}
