"""The pytest plugin. Every pytest run loads it, so it imports the rest only when a test asks."""

# One namespace, so hooks of one kind have names of their own. For each module in `pytest_plugins`,
# pytest would read the entry points of every installed package again.
from pytest_advisors.plugin._fixtures import *  # noqa: F403
from pytest_advisors.plugin._hooks import *  # noqa: F403
from pytest_advisors.plugin._mutation_options import *  # noqa: F403
from pytest_advisors.plugin._patches import *  # noqa: F403
from pytest_advisors.plugin._recording import *  # noqa: F403
