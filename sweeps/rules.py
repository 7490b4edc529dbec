"""Switches off each target's rules one at a time, and lists those that no test notices.

python -m sweeps.rules                            # every target
python -m sweeps.rules dpu nnie --verbose         # also name the test that notices each rule
python -m sweeps.rules mnn --tests tests/runtimes # look for such a test elsewhere

One run of the tests records where each rule changes a graph. With a rule off, only those tests run
again, the quickest first, until one fails. It all happens in one process.
"""

from __future__ import annotations

import argparse
import sys
import time
from collections import defaultdict
from pathlib import Path

import pytest

from pytorch_to_caffe import runtimes
from pytorch_to_caffe.targets import TARGETS

from .rule_switches import Switch, Switches

_FOLDER = Path(__file__).parents[1] / "tests" / "targets"
TESTS = sorted(map(str, [*_FOLDER.glob("test_target_*.py"), *_FOLDER.glob("test_chip_[lm]*.py")]))

SHADOWED = {
    Switch("dpu", "rule chips.rules.broadcast for Multiply"): "every product is refused",
    Switch("dpu", "rule chips.rules.narrow for Narrow"): "cut_apart gives the same layers",
    Switch("nnie", "rule chips.rules.matmul_on_axis for MatMulOnAxis"): "its own rule comes first",
    Switch("rknn", "form Deconvolution.unequal_dilation"): "it lacks every dilation",
}
"""Rules from a shared list that cannot matter on one target. A test must notice none of them."""


class Sweep:
    """A pytest plugin that takes over the loop over the tests."""

    def __init__(self, switches: Switches, verbose: bool = False) -> None:
        self.switches, self.verbose = switches, verbose
        self.noticed: dict[Switch, bool] = {}
        self._failed = False

    def pytest_configure(self, config: pytest.Config) -> None:
        config.option.tbstyle = "no"  # a traceback takes longer than most tests

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._failed |= report.failed

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            raise pytest.UsageError(f"Cannot collect {report.nodeid}:\n{report.longreprtext}")

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        users = self._record(session.items)
        for switch in self.switches.all:
            tests = users[switch]
            test = next((test for test in tests if self._notices(test, switch)), None)
            self.noticed[switch] = bool(test)
            if test and switch in SHADOWED:
                print(f"NOT SHADOWED {switch}: {test.nodeid} notices it", flush=True)
            elif not test and switch not in SHADOWED:
                print(f"NOT NOTICED {switch}: used in {len(tests)} tests", flush=True)
            elif self.verbose:
                print(f"{switch}: {test.nodeid if test else SHADOWED[switch]}", flush=True)
        return True

    def _record(self, tests: list[pytest.Item]) -> dict[Switch, list[pytest.Item]]:
        """Give the tests in which each rule changes a graph, the quickest first."""
        users, seconds = defaultdict(list), {}
        for test in tests:
            start = time.perf_counter()
            if not self._passes(test):
                raise pytest.UsageError(f"{test.nodeid} fails with every rule on. Mend it first.")
            seconds[test] = time.perf_counter() - start
            for switch in self.switches.used:
                users[switch].append(test)
        for found in users.values():
            found.sort(key=seconds.__getitem__)
        return users

    def _notices(self, test: pytest.Item, switch: Switch) -> bool:
        """Tell whether a test fails with the rule off, and passes with the rule on again."""
        if self._passes(test, off=switch):
            return False
        # A wrong net can damage a runtime's worker, which then crashes once and is replaced.
        return self._passes(test) or self._passes(test)

    def _passes(self, test: pytest.Item, off: Switch | None = None) -> bool:
        self._failed, self.switches.off, self.switches.used = False, off, set()
        test.ihook.pytest_runtest_protocol(item=test, nextitem=None)
        return not self._failed


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--tests", nargs="+", default=TESTS, metavar="PATH")
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"unknown target {min(unknown)}; choose from {', '.join(TARGETS)}")
    if not runtimes.RUNTIMES["mnn"].is_available():  # the tests run it
        runtimes.install_runtime("mnn", show_progress=sys.stderr.isatty())
    with Switches(options.targets or list(TARGETS)) as switches:
        sweep = Sweep(switches, options.verbose)
        quiet = ["-p", "no:terminal", "-p", "no:cacheprovider"]
        status = pytest.main([*quiet, *options.tests], plugins=[sweep])
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        return int(status)
    for target in options.targets or TARGETS:
        own = [switch for switch in switches.all if switch.target == target]
        noticed, shadowed = sum(map(sweep.noticed.get, own)), len(SHADOWED.keys() & own)
        print(f"{target}: {len(own)} rules, {noticed} noticed, {shadowed} shadowed")
    return int(any(noticed == (switch in SHADOWED) for switch, noticed in sweep.noticed.items()))


if __name__ == "__main__":
    raise SystemExit(main())
