"""The native runtime's tests, and a whole model's program, under the compiler's sanitizers."""

import pytest

from support.native import TEST_NAMES, build_tests, run_test


@pytest.fixture(scope="module", params=["address,undefined", "thread"])
def sanitized(request, tmp_path_factory):
    flags = [f"-fsanitize={request.param}", "-fno-sanitize-recover=all", "-D_GLIBCXX_ASSERTIONS"]
    return build_tests(tmp_path_factory.mktemp("sanitized"), flags)


@pytest.mark.parametrize("name", TEST_NAMES)
def test_runtime(name, sanitized, tmp_path):
    """Any report ends the process with an error."""
    run_test([sanitized], name, tmp_path)
