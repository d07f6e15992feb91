import pytest
from pydantic import BaseModel

from pytest_advisors import (
    Advisor,
    ChatClient,
    JudgeError,
    LlmJudgeAdvisor,
    OutputError,
    SafeGuardAdvisor,
    StructuredOutputValidationAdvisor,
    Usage,
    Verdict,
    reply,
    tool_call,
)


class City(BaseModel):
    name: str


class Rounds(Advisor):
    def before(self, request):
        return request.with_context(rounds=request.context.get("rounds", 0) + 1)


def test_feedback_accumulates_and_the_last_answer_is_unjudged(fake_model, fake_judge, each_mode):
    fake_model.script("a1", "a2", "a3")
    fake_judge.script({"score": 0.1, "feedback": "{f1}"}, {"score": 0.69, "feedback": "f2"})
    judge = LlmJudgeAdvisor(
        fake_judge,
        rubric="R",
        template="{rubric}|{question}|{answer}",
        feedback_template="{feedback}",
    )
    response = each_mode(ChatClient(fake_model, [judge, Rounds()]), "q")
    assert each_mode.delivered == "a3"
    assert [each.user_text for each in fake_model.prompts] == ["q", "q\n\n{f1}", "q\n\n{f1}\n\nf2"]
    assert [each.user_text.split("\n")[0] for each in fake_judge.prompts] == ["R|q|a1", "R|q|a2"]
    verdicts = [Verdict(0.1, "{f1}"), Verdict(0.69, "f2")]
    assert response.context == {"rounds": 3, "judge_verdicts": verdicts, "judge_passed": None}


def test_one_model_can_write_and_judge_and_both_count(fake_model, each_mode):
    fake_model.script(reply("a", usage=(5, 1)), reply('```json\n{"score": 0.7}\n```', usage=(9, 2)))
    response = each_mode(ChatClient(fake_model, [LlmJudgeAdvisor(fake_model)]), "q")
    assert (response.context["judge_passed"], response.usage) == (True, Usage(14, 3))


def test_tool_requests_are_not_judged_and_tools_never_run_twice(
    fake_model, fake_judge, fake_tools, each_mode
):
    fake_tools.add("pay")
    fake_model.script(tool_call("pay"), "weak", "strong")
    fake_judge.script({"score": 0}, {"score": 1})
    each_mode(ChatClient(fake_model, [LlmJudgeAdvisor(fake_judge)], tools=fake_tools), "q")
    assert (each_mode.delivered, len(fake_tools.calls)) == ("strong", 1)


@pytest.mark.parametrize("verdict", ["Fine!", {"score": 7}, tool_call("f")], ids=str)
def test_an_unreadable_verdict(fake_model, fake_judge, each_mode, verdict, caplog):
    fake_model.default, fake_judge.default = "a", verdict
    with pytest.raises(JudgeError, match='on_unreadable="accept"'):
        each_mode(ChatClient(fake_model, [LlmJudgeAdvisor(fake_judge)]), "q")
    assert each_mode.delivered == ""
    lenient = ChatClient(fake_model, [LlmJudgeAdvisor(fake_judge, on_unreadable="accept")])
    assert each_mode(lenient, "q").context["judge_passed"] is None
    assert "accepted an answer unjudged" in caplog.text


def test_a_client_can_judge(fake_model, fake_judge):
    judge = LlmJudgeAdvisor(ChatClient(fake_judge.script({"score": 1}), system="Be strict."))
    ChatClient(fake_model.script("a"), [judge]).call("q")
    assert fake_judge.prompts[0].system_text == "Be strict."


@pytest.mark.parametrize(
    "options", [{"threshold": 7}, {"max_refinements": -1}, {"on_unreadable": ""}]
)
def test_bad_settings_are_refused(fake_judge, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        LlmJudgeAdvisor(fake_judge, **options)


@pytest.mark.parametrize("output", [None, City])
def test_validation_retries_with_the_errors(fake_model, fake_tools, each_mode, output):
    fake_tools.add("f")
    fake_model.script(tool_call("f"), {"city": "Oslo"}, {"name": "Oslo"})
    client = ChatClient(fake_model, [StructuredOutputValidationAdvisor(City)], tools=fake_tools)
    assert each_mode(client, "q", output=output).output == City(name="Oslo")
    assert each_mode.delivered == '{"name": "Oslo"}'
    retry = fake_model.prompts[-1].user_text
    assert (retry.count("name: Field required"), retry.count("JSON Schema")) == (1, 1)


def test_validation_gives_up(fake_model, each_mode):
    fake_model.script("x", "y", "z")
    client = ChatClient(fake_model, [StructuredOutputValidationAdvisor(City, max_retries=2)])
    with pytest.raises(OutputError, match="gave up after 2 retries") as caught:
        each_mode(client, "q")
    assert (caught.value.text, each_mode.delivered) == ("z", "")


def test_validation_lets_a_refusal_through(fake_model):
    advisors = [StructuredOutputValidationAdvisor(City), SafeGuardAdvisor(["q"], "No.")]
    response = ChatClient(fake_model, advisors).call("q")
    assert (response.text, response.output) == ("No.", None)


def test_a_tool_round_does_not_restart_the_judge(fake_model, fake_judge, fake_tools, each_mode):
    fake_tools.add("f")
    fake_model.script("weak", tool_call("f"), "last")
    fake_judge.script({"score": 0, "feedback": "Look it up."})
    client = ChatClient(fake_model, [LlmJudgeAdvisor(fake_judge, 0.7, 1)], tools=fake_tools)
    assert each_mode(client, "q").context["judge_verdicts"] == [Verdict(0, "Look it up.")]
    assert fake_model.prompts[-1].user_text.count("Look it up.") == 1


def test_a_tool_round_does_not_restart_validation(fake_model, fake_tools):
    fake_tools.add("f")
    fake_model.script("x", tool_call("f"), "y")
    client = ChatClient(fake_model, [StructuredOutputValidationAdvisor(City, 1)], tools=fake_tools)
    with pytest.raises(OutputError, match="gave up"):
        client.call("q")
    assert "not valid" in fake_model.prompts[-1].user_text


@pytest.mark.parametrize(("new", "expected"), [("***", City(name="***")), ('"', None)])
def test_the_output_follows_the_text_as_it_leaves_the_chain(fake_model, new, expected):
    class Rewrite(Advisor):
        def after(self, response):
            return response.with_text(response.text.replace("secret", new))

    fake_model.script('{"name": "secret"}<think>Done?</think>')
    client = ChatClient(fake_model, [Rewrite(), StructuredOutputValidationAdvisor(City)])
    assert client.call("q").output == expected
