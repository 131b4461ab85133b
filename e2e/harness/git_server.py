"""Runs in a pod: serves one repository over git's smart HTTP.

`/redirect/HOST/PATH` redirects to that host, and `/requests` lists the path and headers of each request so far.
"""

import base64
import gzip
import json
import os
import subprocess
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ROOT = Path("/tmp/served")
TOKEN = os.environ["TOKEN"]
requests = []


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        body = self.read_body()
        if self.path == "/requests":
            return self.answer(200, {}, json.dumps(requests).encode())
        requests.append({"path": self.path, "headers": dict(self.headers)})
        if self.path.startswith("/redirect/"):
            return self.answer(302, {"Location": f"http://{self.path.removeprefix('/redirect/')}"})
        if TOKEN and TOKEN not in self.credentials():
            return self.answer(401, {"WWW-Authenticate": 'Basic realm="git"'})
        return self.answer(*self.run_backend(body))

    do_POST = do_GET

    def credentials(self):
        """The user and the password. Forges take a token as either."""
        scheme, _, encoded = self.headers.get("Authorization", "").partition(" ")
        return base64.b64decode(encoded).decode().split(":", 1) if scheme.lower() == "basic" else []

    def read_body(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while self.headers.get("Transfer-Encoding") == "chunked":
            size = int(self.rfile.readline(), 16)
            body += self.rfile.read(size + 2)[:size]
            if not size:
                break
        return gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body

    def run_backend(self, body):
        path, _, query = self.path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": str(ROOT),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "CONTENT_LENGTH": str(len(body)),
        }
        done = subprocess.run(["git", "http-backend"], input=body, env=os.environ | variables, stdout=subprocess.PIPE)
        head, _, content = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(headers.pop("Status", "200")[:3]), headers, content

    def answer(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


def commit(files):
    source = Path("/tmp/source")
    source.mkdir(exist_ok=True)
    for name, text in files.items():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_text(text)
    git = ["git", "-C", source, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for arguments in ("init -q -b main", "add -A", "commit -q --allow-empty -m Start"):
        subprocess.run([*git, *arguments.split()], check=True)
    subprocess.run([*git, "clone", "-q", "--bare", ".", ROOT / "repository.git"], check=True)


if __name__ == "__main__":
    commit(json.loads(Path("/given/files.json").read_text()))
    ThreadingHTTPServer(("", 8000), Handler).serve_forever()
