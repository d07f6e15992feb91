import pytest


@pytest.fixture
def model(fake_model):
    """The model that the bot is given. An adapter on `fake_llm_api` can stand here too."""
    return fake_model
