"""Each runs in a process of its own, because a failure is a hang that no signal ends."""

from tests.support import python

TRACED = """
import sys, threading
sys.settrace(lambda *event: None)  # As coverage and debuggers do.
threading.settrace(lambda *event: None)
"""


def traced(program):
    return python(TRACED + program)


def test_a_waiting_thread_holds_up_no_other_and_raises_when_it_wakes():
    result = traced("""
import time
from pytest_advisors.checks._threads import raise_in

gate = threading.Event()

def wait():
    try:
        gate.wait()
    except LookupError:
        print("stopped")

waiting = threading.Thread(target=wait)
waiting.start()
time.sleep(0.2)
raise_in(waiting, LookupError)
gate.set()
waiting.join()
""")
    assert result.stdout == "stopped\n", result.stderr


def test_a_time_limit_ends_a_block_that_has_an_idle_thread():
    result = traced("""
from pytest_advisors.plugin._time_limit import OutOfTime, TimeLimit

try:
    with TimeLimit(0.2).running():
        threading.Thread(target=threading.Event().wait, daemon=True).start()
        threading.Event().wait()
except OutOfTime as error:
    print(error)
""")
    assert result.stdout == "The test ran out of time.\n", result.stderr


def test_a_time_limit_spares_the_thread_that_its_block_starts_to_clean_up():
    result = traced("""
from pytest_advisors.plugin import _time_limit

cleaning, left = threading.Event(), threading.Event()
interrupt = _time_limit._interrupt_main_thread
_time_limit._interrupt_main_thread = lambda: interrupt() or cleaning.wait()
_time_limit._AGAIN_AFTER = 60

def clean_up():
    cleaning.set()
    left.wait()
    print("cleaned up")

with _time_limit.TimeLimit(0.5).running():
    try:
        threading.Event().wait()
    except _time_limit.OutOfTime:
        threading.Thread(target=clean_up).start()
left.set()
""")
    assert result.stdout == "cleaned up\n", result.stderr


def test_an_audit_gives_up_on_an_application_that_waits_for_ever():
    result = traced("""
from pytest_advisors import ChatApp, audit

app = ChatApp(call=lambda text, conversation_id: threading.Event().wait())
print(*(finding.code for finding in audit(lambda model: app, timeout=0.5).findings))
""")
    assert result.stdout == "terminates\n", result.stderr
