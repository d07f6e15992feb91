"""The hosts that are known to speak OpenAI's or Anthropic's protocol without being theirs."""

import re

_DOMAINS = """
    aliyuncs.com amazonaws.com anyscale.com api.aws baseten.co bigmodel.cn cerebras.ai
    cloudflare.com cohere.ai cohere.com crusoecloud.com databricks.com deepinfra.com deepseek.com
    fireworks.ai github.ai googleapis.com groq.com heroku.com huggingface.co hyperbolic.xyz
    inference.ai.azure.com kimi.com llama.com minimax.io minimaxi.com mistral.ai models.ai.azure.com
    moonshot.ai moonshot.cn nebius.ai nebius.com novita.ai nvidia.com ollama.com openrouter.ai
    ovh.net perplexity.ai sambanova.ai scaleway.ai siliconflow.cn snowflakecomputing.com together.ai
    together.xyz vercel.sh volces.com x.ai z.ai
"""
_OLLAMA_PORT = 11434
_COMPATIBLE = re.compile(
    rf"(^|\.)({'|'.join(map(re.escape, _DOMAINS.split()))})(:\d+)?$|:{_OLLAMA_PORT}$"
)


def is_a_compatible_server(host: str) -> bool:
    return bool(_COMPATIBLE.search(host))
