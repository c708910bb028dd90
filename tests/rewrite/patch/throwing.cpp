#include <cstdio>

int calls;

struct Guard {
    ~Guard() { std::puts("cleaned"); }
};

extern "C" {
__attribute__((noipa)) void thrower(int value) { throw value; }

__attribute__((noipa)) void middle(int value) {
    Guard guard;
    thrower(value);
}
}

int main() {
    try {
        middle(41);
    } catch (int value) {
        std::printf("caught %d %d\n", value, calls);
    }
}
