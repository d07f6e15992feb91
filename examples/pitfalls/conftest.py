from contextlib import contextmanager

import pytest


@pytest.fixture
def fails_with():
    """Expects a failed check with this message, however its lines are wrapped."""

    @contextmanager
    def fails_with(message):
        with pytest.raises(AssertionError) as caught:
            yield
        assert " ".join(message.split()) in " ".join(str(caught.value).split())

    return fails_with
