"""Amazon Bedrock's Converse."""

import re

from pytest_advisors.providers._codec import DUMMY_KEY, Codec, Route
from pytest_advisors.providers._errors import retry_headers
from pytest_advisors.providers._http import Answer, json_answer
from pytest_advisors.providers._reader import Reader
from pytest_advisors.providers.bedrock._reply import EXCEPTIONS, ConverseReader
from pytest_advisors.providers.bedrock._request import ConverseRequest
from pytest_advisors.values._errors import OVERFLOW, ModelError

# A model's id may be an ARN, which has slashes.
MODEL = "/model/(?P<model>.+)"


class BedrockCodec(Codec):
    routes: tuple[Route, ...] = (
        Route("generate", "converse", f"{MODEL}/converse(?P<stream>-stream)?"),
    )
    request = ConverseRequest
    reader: type[Reader] = ConverseReader
    overflow = "Input is too long for requested model."
    signs = re.compile(r"(^|\.)bedrock-runtime[.-]")
    credentials = {
        "AWS_ACCESS_KEY_ID": DUMMY_KEY,
        "AWS_SECRET_ACCESS_KEY": DUMMY_KEY,
        "AWS_SESSION_TOKEN": None,
        "AWS_SECURITY_TOKEN": None,
        "AWS_CREDENTIAL_EXPIRATION": None,
        "AWS_BEARER_TOKEN_BEDROCK": None,
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    defaults = {"AWS_DEFAULT_REGION": "us-east-1"}
    base_urls = {"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": ""}

    def _error_answer(self, error: ModelError, status: int, message: str) -> Answer:
        usual = EXCEPTIONS.get(status, EXCEPTIONS[500 if status >= 500 else 400])
        # The name goes in a header.
        is_named = error.code != OVERFLOW and re.fullmatch(r"[\w.-]+", error.code or "", re.ASCII)
        headers = {
            "x-amzn-errortype": str(error.code) if is_named else usual,
            "x-amzn-requestid": "req_fake",
        }
        return json_answer({"message": message}, status, headers | retry_headers(error))


BEDROCK = BedrockCodec()
