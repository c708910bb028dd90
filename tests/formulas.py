"""Random explicit specs, as SMT-LIB text."""

BINARY = ["bvadd", "bvsub", "bvmul", "bvand", "bvor", "bvxor", "bvshl", "bvlshr", "bvashr"]
DIVISIONS = ["bvudiv", "bvurem", "bvsdiv", "bvsrem", "bvsmod"]
COMPARISONS = ["=", "bvult", "bvslt", "bvule", "bvsge", "distinct"]


class Formulas:
    def __init__(self, rng, inputs, word=32, pointers=(), operators=BINARY, widths=(8, 16, 5)):
        self.rng, self.inputs, self.word, self.pointers = rng, inputs, word, pointers
        self.operators, self.widths = operators, (*widths, word)

    def resized(self, text, width, wanted):
        if width > wanted:
            low = self.rng.randrange(width - wanted + 1)
            return f"((_ extract {low + wanted - 1} {low}) {text})"
        extend = self.rng.choice(["zero_extend", "sign_extend"])
        return f"((_ {extend} {wanted - width}) {text})"

    def address(self):
        return (
            f"(bvadd {self.rng.choice(self.pointers)} (_ bv{self.rng.randrange(12)} {self.word}))"
        )

    def truth(self, depth):
        width = self.rng.choice(self.widths)
        a, b = self.term(depth - 1, width), self.term(depth - 1, width)
        return f"({self.rng.choice(COMPARISONS)} {a} {b})"

    def term(self, depth, width):
        rng, pick = self.rng, self.rng.random()
        if depth <= 0:
            if pick < 0.25:
                return f"(_ bv{rng.getrandbits(rng.choice([3, width])) % (1 << width)} {width})"
            if pick < 0.5 and self.pointers:
                size = rng.choice([8, 16, 32])
                return self.resized(f"(load{size} Mem {self.address()})", size, width)
            return self.resized(rng.choice(self.inputs), self.word, width)
        if pick < 0.1:
            arms = self.term(depth - 1, width), self.term(depth - 2, width)
            guarded = any("load" in arm for arm in arms)
            return arms[0] if guarded else f"(ite {self.truth(depth - 1)} {arms[0]} {arms[1]})"
        if pick < 0.25:
            other = rng.choice(self.widths)
            return self.resized(self.term(depth - 1, other), other, width)
        if pick < 0.3:
            return f"({rng.choice(['bvnot', 'bvneg'])} {self.term(depth - 1, width)})"
        a, b = self.term(depth - 1, width), self.term(depth - rng.choice([1, 2, 9]), width)
        return f"({rng.choice(self.operators)} {a} {b})"

    def relation(self, name, depth):
        """An assertion that leaves a choice for the register."""
        a, b = self.term(depth, self.word), self.term(depth - 1, self.word)
        shapes = [
            f"(or (= {name}' {a}) (= {name}' {b}))",
            f"(= (bvand {name}' {b}) (bvand {a} {b}))",
            f"({self.rng.choice(['bvule', 'bvsge', 'distinct'])} {name}' {a})",
            f"(=> {self.truth(1)} (= {name}' {a}))",
            f"(= (bvadd {name}' {b}) {a})",
        ]
        return f"(assert {self.rng.choice(shapes)})"

    def spec(self, depth, registers=(), flags=(), stores=0, scratch=""):
        lines = [f'(set-info :scratch "{scratch}")']
        lines += [f"(assert (= {name}' {self.term(depth, self.word)}))" for name in registers]
        lines += [f"(assert (= {name}' {self.truth(depth - 1)}))" for name in flags]
        memory = "Mem"
        for _ in range(stores):
            size = self.rng.choice([8, 16, 32])
            memory = f"(store{size} {memory} {self.address()} {self.term(depth - 1, size)})"
        return "\n".join([*lines, f"(assert (= Mem' {memory}))"])
