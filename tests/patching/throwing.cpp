#include <cstdio>

int calls;

struct Guard {
    ~Guard() { std::puts("cleaned"); }
};

extern "C" {
__attribute__((noipa)) void thrower(int kind) {
    if (kind == 0) throw 41;
    if (kind == 1) throw 'c';
    throw 1.5;
}

__attribute__((noipa)) void middle(int kind) {
    Guard guard;
    thrower(kind);
}

__attribute__((noipa)) void specified(int kind) throw(char, double, int) { middle(kind); }
}

int main() {
    for (volatile int kind = 0; kind < 3; kind++) {
        try {
            specified(kind);
        } catch (char value) {
            std::printf("char %c\n", value);
        } catch (int value) {
            std::printf("int %d\n", value);
        } catch (...) {
            std::printf("other %d\n", calls);
        }
    }
}
