import numpy as np

from pengdnn.precision.search import affordable


def test_the_search_gives_up_what_is_worth_least():
    errors = {"large": 3, "small": 3, "tiny": 0.1, "wild": 50}
    worth = {"large": 1000, "small": 10, "tiny": 0.001, "wild": 1e6}
    chosen = affordable(worth, lambda some: np.linalg.norm([errors[each] for each in some]), 4)
    assert chosen == {"large", "tiny"}
