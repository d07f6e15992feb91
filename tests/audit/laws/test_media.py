"""A question keeps its image in every prompt of its turn."""

import pytest

from pytest_advisors import ChatClient, Message, ModelError, WeakTestWarning, audit
from pytest_advisors.checks.audit.laws import LAWS
from tests.support import advisor

OTHERS = [each.code for each in LAWS if each.code != "nothing-dropped"]


def text_only(request):
    return request.with_messages([Message.user(request.user_text)])


def retrying(after, changed):
    @advisor
    async def retry(request, chain):
        try:
            response = await chain.next(request, hold=True)
        except ModelError:
            if after != "a failure":
                raise
            return await chain.next(changed(request))
        if after == "an empty reply" and not response.message.parts:
            return await chain.next(changed(request))
        return response

    return lambda model: ChatClient(model, [retry])


@pytest.mark.parametrize("after", ["a failure", "an empty reply"])
def test_a_retry_keeps_the_image(after):
    options = {"allow": OTHERS, "avoid": "tool", "depth": 0}
    assert audit(retrying(after, lambda request: request), **options)
    assert "was sent without its image" in str(audit(retrying(after, text_only), **options))


def test_a_fallback_that_gets_no_image_gives_a_warning():
    build = retrying("a failure", lambda request: text_only(request).with_options(model="small"))
    with pytest.warns(WeakTestWarning, match="was sent without its image"):
        assert audit(build, replay=[{"user": "media", "model": "busy"}])
