"""A pytest plug-in: with CI=true, a test that skips fails, unless it is marked `gpu`.

A skip there means that the set-up lacks something, which would otherwise go unnoticed.
"""

import os

import pytest


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a real GPU, and may skip in CI")


def fail_if_skipped(report):
    if os.environ.get("CI") == "true" and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"only GPU tests may skip in CI. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    report = yield
    return report if item.get_closest_marker("gpu") else fail_if_skipped(report)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_if_skipped((yield))
