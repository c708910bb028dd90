/* A stack machine, and a program for it that counts the steps of a Collatz sequence. */
enum { PUSH, LOAD, STORE, ADD, SUB, MUL, AND, SHR, JUMP, JUMP_IF_ZERO, HALT };

const unsigned char collatz[] = {
    /*  0 */ LOAD, 0, PUSH, 1, SUB, JUMP_IF_ZERO, 42,
    /*  7 */ LOAD, 1, PUSH, 1, ADD, STORE, 1,
    /* 14 */ LOAD, 0, LOAD, 0, PUSH, 1, AND, JUMP_IF_ZERO, 33,
    /* 23 */ PUSH, 3, MUL, PUSH, 1, ADD, STORE, 0, JUMP, 0,
    /* 33 */ PUSH, 1, SHR, STORE, 0, JUMP, 0, HALT, HALT,
    /* 42 */ LOAD, 1, HALT,
};

unsigned interpret(const unsigned char *code, unsigned input) {
    unsigned stack[16], variables[4] = {input, 0, 0, 0};
    int top = -1, at = 0;
    for (;;) {
        switch (code[at++]) {
        case PUSH: stack[++top] = code[at++]; break;
        case LOAD: stack[++top] = variables[code[at++]]; break;
        case STORE: variables[code[at++]] = stack[top--]; break;
        case ADD: top--; stack[top] += stack[top + 1]; break;
        case SUB: top--; stack[top] -= stack[top + 1]; break;
        case MUL: top--; stack[top] *= stack[top + 1]; break;
        case AND: top--; stack[top] &= stack[top + 1]; break;
        case SHR: top--; stack[top] >>= stack[top + 1]; break;
        case JUMP: at = code[at]; break;
        case JUMP_IF_ZERO: at = stack[top--] ? at + 1 : code[at]; break;
        default: return stack[top];
        }
    }
}
