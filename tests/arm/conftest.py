import pytest

# These tests need what arm.mk installs and builds, so they run only when named, as it does.
collect_ignore_glob = ["test_*.py"]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Nothing else checks AArch64 code, so a skipped test fails."""
    report = yield
    if report.skipped:
        report.outcome = "failed"
    return report
