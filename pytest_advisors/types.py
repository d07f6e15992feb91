"""The types that appear in public signatures, for annotations."""

from pytest_advisors.checks.audit._options import AuditOptions
from pytest_advisors.checks.audit._played import Played, PlayedTurn
from pytest_advisors.client import CallArguments
from pytest_advisors.engine._advisor import AdvisorRole
from pytest_advisors.engine._run import Mode
from pytest_advisors.fakes._replies import Reply
from pytest_advisors.retrieval._vector_store import Search
from pytest_advisors.values._call_arguments import Input
from pytest_advisors.values._messages import Role
from pytest_advisors.values._parts import Part
from pytest_advisors.values._tool import Tools

__all__ = [
    "AdvisorRole",
    "AuditOptions",
    "CallArguments",
    "Input",
    "Mode",
    "Part",
    "Played",
    "PlayedTurn",
    "Reply",
    "Role",
    "Search",
    "Tools",
]
