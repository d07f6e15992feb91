"""A turn makes a bounded number of calls, and never hangs."""

from pytest_advisors.checks.audit._law import TESTED, Broken, Law, Outcomes
from pytest_advisors.checks.audit._opponent import MOST_CALLS
from pytest_advisors.checks.audit._record import Play


def ends(play: Play) -> Outcomes:
    for turn in play.turns:
        if turn.stuck:
            seconds = f"{play.habits.setup.timeout:g}"
            yield Broken(
                turn,
                f"Turn {turn.number} hung: it did nothing for {seconds} seconds.",
                "Release every lock and end every queue in a `finally`, so that an error or a "
                "hang-up frees them too. If the application is only slow, raise `timeout`.",
            )
        yield TESTED
        if len(turn.calls) > MOST_CALLS:
            yield Broken(
                turn,
                f"Turn {turn.number} called the model more than {MOST_CALLS} times.",
                "Give each loop of tool rounds or retries a limit, and count in the loop itself.",
                by_framework=turn.turn.model == "tool-endless",
            )


LAW = Law("terminates", (ends,), covers_branches=True)
