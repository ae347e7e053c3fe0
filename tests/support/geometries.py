"""Random windows. The oracles are apart, as the emulated Python has no Hypothesis."""

from hypothesis import strategies as st

from support.windows import Geometry


def geometries(rank, allow_same=True):
    """Padding may be wider than the window, and the stride longer."""

    def per_axis(each):
        return st.tuples(*[each] * rank)

    padding = per_axis(st.tuples(st.integers(0, 4), st.integers(0, 4)))
    steps = [per_axis(st.integers(1, most)) for most in (4, 3, 3)]
    padding = padding | st.just("same") if allow_same else padding
    return st.builds(Geometry, *steps, padding, round_up=st.just(False))
