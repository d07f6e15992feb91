"""What --advisors-mutate costs on the support bot: python benchmarks/mutation.py"""

import subprocess
import sys
import time
from pathlib import Path

import pytest
from measuring import print_table

ROUNDS = 3
SUITE = Path(__file__).parent.parent / "examples/test_support_bot.py"


class Stopwatch:
    """Times the tests, and what mutation adds, without start-up and collection."""

    def pytest_collection_finish(self):
        self.started = time.process_time()

    def pytest_sessionfinish(self):
        self.seconds = time.process_time() - self.started


def seconds(*options):
    """In a new process, so that no run profits from the one before."""
    printed = subprocess.check_output([sys.executable, __file__, "--once", *options], text=True)
    return float(printed.split()[-1])


if __name__ == "__main__" and "--once" in sys.argv:
    status = pytest.main([str(SUITE), "-q", *sys.argv[2:]], plugins=[watch := Stopwatch()])
    print(watch.seconds)
    sys.exit(status)
elif __name__ == "__main__":
    rounds = [(seconds(), seconds("--advisors-mutate-fail-under=100")) for _ in range(ROUNDS)]
    rows = [(f"{a:.1f} s", f"{b:.1f} s", f"{b / a:.1f}x") for a, b in rounds]
    print_table(["The tests", "With mutation", "Ratio"], rows)
