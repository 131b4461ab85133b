"""Sends one message after another to a resident, and prints when each began and was answered. It listens once warm."""

import http.client
import itertools
import json
import os
import socket
import time

operator = http.client.HTTPConnection(os.environ["OPERATOR"])
for number in itertools.count():
    began = time.time()
    operator.request("POST", os.environ["MESSAGES"], str(number), {"Authorization": f"Bearer {os.environ['TOKEN']}"})
    assert json.load(operator.getresponse())["result"] == number
    print(began, time.time(), flush=True)
    if number == 20:
        ready = socket.create_server(("", 8000), backlog=1000)
    time.sleep(0.02)
