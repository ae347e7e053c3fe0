"""How much the tests do. `make test` must stay quick, and `make test-thorough` need not."""

import os

IS_THOROUGH = bool(os.environ.get("THOROUGH"))


def examples(most):
    return most if IS_THOROUGH else most // 3
