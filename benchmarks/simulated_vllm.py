"""A stand-in for vLLM that reads at a set rate, or at once: python simulated_vllm.py RATE

It prints its address. GET /busy gives the share of the time, from the first read to the last, for
which it had work. Each reply lists 20 alternatives, as a real one does. It reads and names by
words alone, and a proposal costs it as much as one read.
"""

import asyncio
import json
import re
import sys
import time
from collections import Counter
from itertools import cycle

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from featopt.bench.stand_in_lm import filled

LATENCY = 0.03  # of one step of the model, which no amount of requests in flight shortens
OTHERS = [f"word{number}" for number in range(18)]
WORD = re.compile(r"[a-z]{4,}")


def choice_of(*tokens):
    top = [
        {"token": token, "logprob": -5.0 - place if place else -0.01, "bytes": list(token.encode())}
        for place, token in enumerate([*tokens, *OTHERS])
    ]
    logprobs = {"content": [top[0] | {"top_logprobs": top}]}
    message = {"role": "assistant", "content": tokens[0]}
    return json.dumps({"message": message, "finish_reason": "length", "logprobs": logprobs})


YES, NO = choice_of("Yes", "No"), choice_of("No", "Yes")


def answer(messages):
    """Yes if the text has the statement's last word."""
    text, _, question = messages[-1]["content"].lower().rpartition("\n\n")
    words = WORD.findall(question.partition("\n")[0])
    return YES if words and words[-1] in text else NO


def proposal(body):
    """It fills the schema with the commonest words of the examples."""
    words = Counter(WORD.findall(body["messages"][-1]["content"].lower()))
    subjects = [x for x, _ in words.most_common() if x not in ENGLISH_STOP_WORDS] or ["nothing"]
    schema = body["response_format"]["json_schema"]["schema"]
    content = json.dumps(filled(schema, schema.get("$defs", {}), cycle(subjects)))
    message = {"role": "assistant", "content": content}
    return json.dumps({"message": message, "finish_reason": "stop"})


class Server:
    def __init__(self, rate):
        self.rate, self.first, self.free_at, self.reads = rate, None, 0, 0

    async def reply(self, path, body):
        if path == "/v1/models":
            return json.dumps({"data": [{"id": "simulated", "owned_by": "vllm"}]})
        if path == "/busy":
            share = (
                self.rate and self.reads and self.reads / self.rate / (self.free_at - self.first)
            )
            self.first, self.reads = None, 0
            return json.dumps(share)
        if not path.startswith("/v1/chat/completions"):
            return "{}"
        body = json.loads(body)
        chats = body["messages"] if path.endswith("/batch") else [body["messages"]]
        replies = [proposal(body)] if body.get("response_format") else list(map(answer, chats))
        count = len(replies)
        if self.rate:
            now = time.monotonic()
            self.first, self.reads = self.first or now, self.reads + count
            self.free_at = max(self.free_at, now) + count / self.rate
            await asyncio.sleep(self.free_at - now + LATENCY)
        choices = ", ".join(f'{{"index": {index}, {x[1:]}' for index, x in enumerate(replies))
        usage = json.dumps({"prompt_tokens": 90 * count, "completion_tokens": count})
        return f'{{"model": "simulated", "choices": [{choices}], "usage": {usage}}}'

    async def serve(self, incoming, outgoing):
        try:
            while head := (await incoming.readuntil(b"\r\n\r\n")).decode().lower():
                length = head.partition("content-length:")[2].split()[:1] or [0]
                body = await incoming.readexactly(int(length[0]))
                content = (await self.reply(head.split()[1], body)).encode()
                outgoing.write(
                    b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(content) + content
                )
        except (asyncio.IncompleteReadError, ConnectionError):
            outgoing.close()


async def main(rate):
    listening = await asyncio.start_server(Server(rate).serve, "127.0.0.1", 0, backlog=1024)
    print(f"http://127.0.0.1:{listening.sockets[0].getsockname()[1]}", flush=True)
    await listening.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(float(sys.argv[1])))
