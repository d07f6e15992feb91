"""The release's public API holds."""

import pytest
from api_comparison import breaks
from api_description import describe
from samples import CONVERSATION, MESSAGES, plain, recorded_json


def test_the_api_has_only_grown():
    if found := breaks(recorded_json("api.json"), describe()):
        lines = ["These changes break programs written for the release:", *found]
        pytest.fail("\n  ".join(lines), pytrace=False)


def test_a_message_gives_back_its_released_arguments_and_defaults():
    assert (
        plain(MESSAGES) == recorded_json("readings.json")["conversations"]["stored"][CONVERSATION]
    )


@pytest.mark.parametrize(
    "name",
    [
        "pytest_advisors.Message.text",
        "pytest_advisors.FakeChatModel.prompts",
        "pytest_advisors.Filter.And.operands",
        "pytest_advisors.integrations.sql.SqlUsageStore.close",
        "pytest_advisors.strategies.conversations",
        "FakeChatModel.when().reply",
        "fixture each_mode",
        "option --advisors-cov-json",
        "ini key advisors_allow_hosts",
        "marker advisors(verify=)",
        "command pytest-advisors serve --port",
        "extra postgres",
    ],
)
def test_each_kind_of_promise_is_recorded_and_would_be_missed(name):
    released = recorded_json("api.json")
    without = {each: facts for each, facts in released.items() if each != name}
    assert breaks(released, without) == [f"{name}: is gone"]
