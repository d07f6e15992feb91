import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import httpx
import pytest

from pytest_advisors import FakeChatModel, FakeLlmServer, reply
from tests.support import listener

PATH = "/v1/chat/completions"
COMMAND = [sys.executable, "-m", "pytest_advisors", "serve"]


def body(text="Hi", **more):
    return json.dumps({"model": "m", "messages": [{"role": "user", "content": text}], **more})


def send(url, content=None, headers=(), method="POST", path=PATH):
    with closing(HTTPConnection(url.removeprefix("http://"), timeout=60)) as connection:
        connection.request(method, path, content, dict(headers))
        response = connection.getresponse()
        return response.status, response.read().decode()


def test_a_subprocess_reaches_it_through_env(fake_llm_server, fake_model):
    fake_model.script("From the script.")
    program = "import openai; print(openai.responses.create(model='m', input='Hi').output_text)"
    printed = subprocess.check_output(
        [sys.executable, "-c", program], env=os.environ | fake_llm_server.env, text=True
    )
    assert (printed, fake_model.prompts[0].user_text) == ("From the script.\n", "Hi")


@pytest.mark.parametrize("content", ["", "{", "[]", b"\xff", "[" * 100_000, '{"a": NaN}'], ids=len)
def test_malformed_json_gets_a_400_and_fails_verification(content):
    with FakeLlmServer(FakeChatModel()) as server:
        status, text = send(server.url, content)
    assert (status, "not valid JSON" in json.loads(text)["error"]["message"]) == (400, True)
    with pytest.raises(AssertionError, match="not valid JSON"):
        server.verify()


def test_a_server_of_ones_own_verifies_its_model_too():
    FakeLlmServer(FakeChatModel()).verify()
    with pytest.raises(AssertionError, match="1 of 1 scripted replies unused"):
        FakeLlmServer(FakeChatModel("Never asked for.")).verify()


def test_a_body_over_32_mb_gets_a_413(fake_llm_server, fake_llm_api, idle_url):
    content = b" " * (32 * 2**20 + 1)
    assert send(fake_llm_server.url, content)[0] == 413
    assert send(fake_llm_server.url, iter([content[:5], content[5:]]))[0] == 413
    assert send(fake_llm_server.url, headers={"content-length": str(10**12)})[0] == 413
    assert send(fake_llm_server.url, headers={"content-length": "-1"})[0] == 400
    assert httpx.post(idle_url + PATH, content=content).status_code == 413


def test_a_chunked_body_with_the_model_in_its_azure_path(fake_llm_server, fake_judge):
    fake_llm_server.route("prod", fake_judge.script("ok"))
    pieces = iter([b'{"messages": [{"role": "us', b'er", "content": "Hi"}]}'])
    path = "/openai/deployments/prod/chat/completions?api-version=1"
    assert send(fake_llm_server.url, pieces, path=path)[0] == 200


def test_a_readiness_probe_is_no_violation(fake_llm_server):
    assert send(fake_llm_server.url, method="HEAD", path="/") == (404, "")


def test_a_delay_past_the_timeout_that_the_client_declares_gets_a_408(fake_llm_server, fake_model):
    fake_model.default = reply("late", delay=60)
    assert send(fake_llm_server.url, body(), {"x-stainless-timeout": "30"})[0] == 408
    assert send(fake_llm_server.url, body())[0] == 200


def test_100_concurrent_streams_each_get_their_own_reply(fake_llm_server, fake_model):
    all_open = threading.Barrier(100, timeout=60)

    def echo(prompt):
        all_open.wait()
        return f"{prompt.user_text} " * 20

    def received(number):
        _, text = send(fake_llm_server.url, body(str(number), stream=True))
        frames = [json.loads(line[6:]) for line in text.split("\n\n")[:-2]]
        return "".join(each["choices"][0]["delta"].get("content", "") for each in frames)

    fake_model.default = echo
    with ThreadPoolExecutor(100) as pool:
        assert list(pool.map(received, range(100))) == [f"{n} " * 20 for n in range(100)]


@contextmanager
def serving(script, *options, command=COMMAND):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, script, *options], **pipes) as process:
        try:
            yield process, process.stdout.readline().split()[-1]
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("requests", "exit_status", "report"),
    [(0, 0, "left 1 of 1 scripted replies"), (1, 0, ""), (2, 1, "has no reply for call 2")],
)
def test_the_command_serves_a_script_and_reports_as_it_stops(
    tmp_path, requests, exit_status, report
):
    (script := tmp_path / "script.yaml").write_text("- Hello")
    with serving(script) as (process, url):
        assert [send(url, body())[0] for _ in range(requests)] == [200, 400][:requests]
        process.send_signal(signal.SIGTERM)
        errors = process.communicate(timeout=60)[1]
    assert (process.returncode, report in errors, bool(errors)) == (exit_status, True, bool(report))


# interrupt_main notes a signal and ends no sleep, as with one that comes just before the sleep.
SIGNALLED_UNAWARES = """
import _thread, signal, threading, time
from pytest_advisors._command import main
def sleep(seconds, real=time.sleep):
    time.sleep = real
    threading.Timer(0.2, _thread.interrupt_main, [signal.SIGTERM]).start()
    real(seconds)
time.sleep = sleep
main()
"""


def test_the_command_stops_for_a_signal_that_does_not_wake_it(tmp_path):
    (script := tmp_path / "script.yaml").write_text("- Hello")
    with serving(script, command=[sys.executable, "-c", SIGNALLED_UNAWARES, "serve"]) as served:
        assert "left 1 of 1 scripted replies" in served[0].communicate(timeout=30)[1]


def test_a_second_signal_does_not_cost_the_command_its_report(tmp_path):
    (script := tmp_path / "script.yaml").write_text("- Hello")
    with serving(script) as (process, _):
        while process.poll() is None:
            process.terminate()
            time.sleep(0.001)
        assert "left 1 of 1 scripted replies" in process.communicate()[1]


def test_the_command_names_a_bad_script_and_a_busy_port(tmp_path):
    def errors(*arguments):
        return subprocess.run([*COMMAND, *arguments], capture_output=True, text=True).stderr

    (script := tmp_path / "script.yaml").write_text("- Hello")
    assert "did you mean script.yaml?" in errors(tmp_path / "script.yml")
    assert "is no base URL" in errors(script, "--record", "localhost:8080")
    with listener() as port:
        assert "choose another --port" in errors(script, "--port", str(port))


def test_the_command_records_and_then_replays(fake_llm_server, fake_model, tmp_path):
    fake_model.script("For a.", "For b.")
    with serving(tmp_path / "a.yaml", "--record", f"{fake_llm_server.url}/v1/") as (_, url):
        send(url, body("a")), send(url, body("b", stream=True))
    assert fake_llm_server.requests[0].url == fake_llm_server.url + PATH
    with serving(tmp_path / "a.yaml") as (process, url):
        answers = [send(url, body(text))[1] for text in "baac"]
        process.send_signal(signal.SIGTERM)
        errors = process.communicate(timeout=60)[1]
    expected = ["For b.", "For a.", "For a.", "is not in the recording"]
    assert all(map(str.__contains__, answers, expected))
    assert (process.returncode, "+  c" in errors, "--record URL" in errors) == (1, True, True)
