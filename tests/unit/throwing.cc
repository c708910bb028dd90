// Exceptions that are caught, passed on, cleaned up after, and refused.
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <stdexcept>

#define APART __attribute__((noinline))

namespace { struct Own { int code; }; }

struct Guard {
    int id;
    ~Guard() { std::printf("released %d\n", id); }
};

APART int raise(int kind, int a, int b, int c, int d, int e, int f, int g) {
    if (kind == 1) throw std::runtime_error("one");
    if (kind == 2) throw Own{a + g};
    if (kind == 3) throw 3.5;
    return a + b + c + d + e + f + g;
}

template <int N> APART int guarded(int kind) {
    Guard guard{kind + N};
    return raise(kind, 1, 2, 3, 4, 5, 6, N) + N;
}

APART int caught(int kind, int kept) {
    try {
        return guarded<7>(kind) + raise(0, kind, kept, 0, 0, 0, 0, 1);
    } catch (const std::exception &error) {
        return std::printf("%s\n", error.what()) + kept;
    } catch (Own own) {
        return own.code * kept;
    }
}

APART int sealed(int kind) noexcept { return guarded<9>(kind); }

int main(int count, char **) {
    std::set_terminate([] { std::puts("terminated"); std::exit(0); });
    for (int kind = 0; kind < 4; kind++) {
        try {
            std::printf("%d\n", caught(kind, count + 10));
        } catch (...) {
            std::printf("something else, %d\n", kind * count);
        }
    }
    try {
        return sealed(0) + sealed(count);
    } catch (...) {
        std::puts("noexcept let it pass");
    }
}
