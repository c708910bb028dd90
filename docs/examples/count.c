/* Returns the number of lines in a text, and stores its numbers of words and of bytes. */
int count(const char *text, int *words, int *bytes) {
    int lines = 0, word_count = 0, byte_count = 0, in_word = 0;
    for (; *text; text++) {
        byte_count++;
        lines += *text == '\n';
        if (*text <= ' ')
            in_word = 0;
        else if (!in_word)
            in_word = 1, word_count++;
    }
    *words = word_count;
    *bytes = byte_count;
    return lines;
}
