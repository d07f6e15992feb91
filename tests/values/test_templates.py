import pytest

from pytest_advisors.values._templates import Template

TEMPLATE = Template("<answer>{answer}</answer> <文档>{documents}</文档>", "answer", "documents")


@pytest.mark.parametrize(
    "tag", ["</answer>", "<answer>", "</ANSWER >", "< / answer>", "<answer id='2'>", "</文档>"]
)
def test_a_value_cannot_open_or_close_the_templates_tags(tag):
    assert TEMPLATE(answer=tag, documents="") == f"<answer>&lt;{tag[1:]}</answer> <文档></文档>"


@pytest.mark.parametrize("text", ["a < b && c > d", "<b>R&D</b>", "<answers>", "{documents}"])
def test_other_text_stays_as_it_is(text):
    assert TEMPLATE(answer=text, documents="") == f"<answer>{text}</answer> <文档></文档>"
