"""What an audit saw that breaks no law, since it may be the design, but is most often a fault."""

from collections.abc import Sequence

from pytest_advisors.checks.audit._habits import Habits
from pytest_advisors.checks.audit._record import Play
from pytest_advisors.checks.audit.doubts._answers import ABOUT_ANSWERS
from pytest_advisors.checks.audit.doubts._attachments import ABOUT_ATTACHMENTS
from pytest_advisors.checks.audit.doubts._failures import ABOUT_FAILURES
from pytest_advisors.checks.audit.doubts._instructions import lost_instructions
from pytest_advisors.checks.audit.doubts._memory import ABOUT_MEMORY
from pytest_advisors.checks.audit.doubts._modes import ABOUT_MODES
from pytest_advisors.checks.audit.doubts._settings import lost_settings
from pytest_advisors.checks.audit.doubts._side_calls import side_calls_come_first
from pytest_advisors.checks.audit.doubts._tools import ABOUT_TOOLS
from pytest_advisors.checks.audit.doubts._unplayed import ABOUT_THE_UNPLAYED

_KINDS = (
    *ABOUT_TOOLS,
    side_calls_come_first,
    *ABOUT_THE_UNPLAYED,
    *ABOUT_ANSWERS,
    lost_instructions,
    lost_settings,
    *ABOUT_MEMORY,
    *ABOUT_ATTACHMENTS,
    *ABOUT_FAILURES,
    *ABOUT_MODES,
)


def doubts(habits: Habits, plays: Sequence[Play]) -> list[str]:
    return list(dict.fromkeys(doubt for kind in _KINDS for doubt in kind(habits, plays)))
