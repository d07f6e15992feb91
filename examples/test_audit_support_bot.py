"""One line audits the whole bot. The audit also plays the judge, so that gets its model too."""

from support_bot import advisors, support_bot

from pytest_advisors import FakeVectorStore, assert_sound


def build(model):
    store = FakeVectorStore(["Refunds take five working days."])
    return support_bot(model, advisors(store, judge=model))


def test_the_support_bot_is_sound():
    assert_sound(build, blocked=["password"])
