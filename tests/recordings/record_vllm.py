"""Records a real vLLM's replies for test_server.py: python record_vllm.py http://host:8000/v1"""

import json
import sys
from pathlib import Path

import dspy
import httpx

import featopt
from featopt.engines.server import ServerEngine
from featopt.modules import Extractor
from featopt.modules.answers import one_token_request

url = sys.argv[1]
features = [
    featopt.Feature(name="asks_refund", description="The writer asks for money back."),
    featopt.Feature(name="item", type="literal", values=["lamp", "rug"], description="The item."),
]
lm = featopt.connect(url)
with dspy.context(lm=lm):
    Extractor(features)(text="My lamp arrived broken, so please refund me.")
body = ServerEngine(url)._body(lm.history[-1]["request"])
requests = {
    "complete": body,
    "truncated": body | {"max_tokens": 9},
    "overflow": body | {"messages": [{"role": "user", "content": "word " * 200_000}]},
    "logprobs": ServerEngine(url)._body(one_token_request(lm, "Say Yes or No.", ["Is ice cold?"])),
    "unknown_model": body | {"model": "absent"},
}
recorded = {
    "version": httpx.get(url.removesuffix("/v1") + "/version").json()["version"],
    "features": [feature.model_dump() for feature in features],
    "models": httpx.get(f"{url}/models").json(),
}
for name, request in requests.items():
    reply = httpx.post(f"{url}/chat/completions", json=request, timeout=600)
    recorded[name] = [reply.status_code, reply.json()]
Path(__file__).with_name("vllm.json").write_text(json.dumps(recorded, indent=1) + "\n")
