"""What the fuzzers found, each cut down to its cause."""


def test_an_unknown_operator_is_not_random_by_its_name(memopt, text_model):
    model = text_model("""g (float[4] x) => (float[4] y) <float[4] made> {
        made = RandomStandardNormal()
        y = Add(x, made)
    }""")
    memopt("plan", model)
