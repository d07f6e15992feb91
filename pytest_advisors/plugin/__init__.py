"""The pytest plugin. Every pytest run loads it, so it imports the rest only when a test asks."""

from pytest_advisors.plugin._fixtures import *  # noqa: F403
from pytest_advisors.plugin._hooks import *  # noqa: F403
from pytest_advisors.plugin._patches import *  # noqa: F403

pytest_plugins = ["pytest_advisors.plugin._mutation_options", "pytest_advisors.plugin._recording"]
