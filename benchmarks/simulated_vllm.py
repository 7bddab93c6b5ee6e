"""A stand-in for vLLM that reads at a set rate, or at once: python simulated_vllm.py RATE

It prints its address. GET /busy gives the share of the time, from the first read to the last, for
which it had work. Each reply lists 20 alternatives, as a real one does.
"""

import asyncio
import json
import sys
import time

LATENCY = 0.03  # of one step of the model, which no amount of requests in flight shortens
TOP = [{"token": "No", "logprob": -0.1, "bytes": [78, 111]}] + [
    {"token": token, "logprob": -3.0 - place, "bytes": list(token.encode())}
    for place, token in enumerate(["Yes", *(f"word{number}" for number in range(18))])
]
CHOICE = json.dumps(
    {
        "message": {"role": "assistant", "content": "No"},
        "finish_reason": "length",
        "logprobs": {"content": [TOP[0] | {"top_logprobs": TOP}]},
    }
)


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
        count = len(json.loads(body)["messages"]) if path.endswith("/batch") else 1
        if self.rate:
            now = time.monotonic()
            self.first, self.reads = self.first or now, self.reads + count
            self.free_at = max(self.free_at, now) + count / self.rate
            await asyncio.sleep(self.free_at - now + LATENCY)
        choices = ", ".join(f'{{"index": {index}, {CHOICE[1:]}' for index in range(count))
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
