"""Builds the C++ tests of the runtime for this machine, and runs them."""

import pytest

from support.native import TEST_NAMES, build_tests, run_test


@pytest.fixture(scope="module")
def runtime_tests(tmp_path_factory):
    return build_tests(tmp_path_factory.mktemp("native"))


@pytest.mark.parametrize("name", TEST_NAMES)
def test_runtime(name, runtime_tests, tmp_path):
    run_test([runtime_tests], name, tmp_path)
