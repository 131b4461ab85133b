"""A handler that makes the same call to the provider directly, through the gateway and through its peers."""

import json
import os
import random
import time
from http.client import HTTPConnection
from urllib.parse import urlsplit


def time_call(connection: HTTPConnection, path: str, headers: dict[str, str], stream: bool) -> float:
    body = {"model": "scripted-1", "messages": [{"role": "user", "content": "Count to twenty."}], "stream": stream}
    began = time.perf_counter()
    connection.request("POST", f"{path}/chat/completions", json.dumps(body).encode(), headers)
    response = connection.getresponse()
    text = response.read()
    elapsed = time.perf_counter() - began
    assert response.status == 200 and b"word19" in text, text
    return elapsed * 1000


async def on_input(ctx, input):
    urls = {name: urlsplit(url) for name, url in (input["urls"] | {"gateway": os.environ["OPENAI_BASE_URL"]}).items()}
    connections = {name: HTTPConnection(url.netloc) for name, url in urls.items()}
    headers = {name: {"Authorization": f"Bearer {input['key']}", "Content-Type": "application/json"} for name in urls}
    headers["portkey"] |= {"x-portkey-provider": "openai", "x-portkey-custom-host": input["urls"]["direct"]}
    times = {name: [] for name in urls}
    for _ in range(input["count"]):
        for name in random.sample(list(urls), len(urls)):
            time.sleep(random.uniform(0.005, 0.03))
            times[name].append(round(time_call(connections[name], urls[name].path, headers[name], input["stream"]), 3))
    return times
