unsigned power(unsigned base, unsigned exponent) {
    unsigned result = 1;
    while (exponent--)
        result *= base;
    return result;
}
