"""A pytest plugin that shows each failure at once, as the machine may never reach the summary."""

import sys


def pytest_runtest_logreport(report):
    if report.failed:
        print(f"\n{report.longreprtext}", file=sys.__stdout__, flush=True)
