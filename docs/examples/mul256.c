/* The product of two 256-bit numbers, each in four words with the lowest first. */
#include <stdint.h>

void mul256(uint64_t r[8], const uint64_t a[4], const uint64_t b[4]) {
    uint64_t t[8] = {0};
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        uint64_t carry = 0;
#pragma GCC unroll 4
        for (int j = 0; j < 4; j++) {
            unsigned __int128 sum = (unsigned __int128)a[j] * b[i] + t[i + j] + carry;
            t[i + j] = sum;
            carry = sum >> 64;
        }
        t[i + 4] = carry;
    }
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++)
        r[i] = t[i];
}
