"""A turn makes a bounded number of calls, and never hangs."""

from pytest_advisors.checks.audit._law import TESTED, Broken, Law, Outcomes
from pytest_advisors.checks.audit._moves import OTHER_LOOPS
from pytest_advisors.checks.audit._opponent import MOST_CALLS
from pytest_advisors.checks.audit._record import Play

_FEW = 10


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
            side_calls = len(turn.calls) - len(turn.rounds)
            yield Broken(
                turn,
                f"Turn {turn.number} called the model more than {MOST_CALLS} times.",
                "Give each loop of tool rounds or retries a limit, and count in the loop itself. "
                "Limits multiply where loops are nested, and side calls count too.",
                by_framework=turn.turn.model == "tool-endless",
                # A guard on each reply's words may double a limit that is low enough.
                may_be_meant=turn.turn.model in OTHER_LOOPS and side_calls > _FEW,
            )


LAW = Law("terminates", (ends,), covers_branches=True)
