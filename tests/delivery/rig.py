"""Real nodes on SQLite, and small web servers to put beside or in front of them."""

import json
import os
import random
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import requests

PATIENCE = 20
# Each is handed out once, and lies below those that the kernel gives to outgoing connections.
PORTS = iter(range(random.randrange(10_000, 30_000), 32_768))
CACHE_CONTROL = "public, max-age=5, stale-while-revalidate=30, stale-if-error=86400"
CONFIG = """
http = {{ listen = "127.0.0.1:{port}", cors_origins = {origins} }}
admin = {{ listen = "127.0.0.1:{admin_port}", token = "secret" }}
database = {{ url = "sqlite://site.db" }}
export = {{ url = "{export}" }}
cards = {{}}
boards = {{ hot = {{ score = "likes" }}, cold = {{ score = "-likes" }} }}
# Once a year: a list changes only when a test changes it.
ranking = {{ default_board = "hot", schedule = "0 0 1 1 *", local_ttl = "1s" }}

[articles]
query = "SELECT * FROM posts"
fields = ["likes", "url", "image"]
content_format = "text"
"""


def free_port():
    for port in PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("no port is free")


def until(condition):
    """Waits for a true value. A server that is not listening yet counts as false."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        with suppress(requests.ConnectionError):
            if value := condition():
                return value
        time.sleep(0.05)
    raise TimeoutError(f"still false after {PATIENCE} s")


def get(url, **options):
    return requests.get(url, timeout=PATIENCE, **options)


def post(id, **columns):
    """An article that ranks at its id."""
    return {
        "id": id,
        "title": f"Post {id}",
        "content": f"The text of post {id}.",
        "category": "odd" if id % 2 else "even",
        "published_at": 1_700_000_000,
        "likes": 5000 - id,
        "url": f"/posts/{id}",
        "image": None,
    } | columns


def posts(count):
    return [post(id) for id in range(1, count + 1)]


def titles(*ids):
    return [f"Post {id}" for id in ids]


class Process:
    """A child that sees only the environment it is given, so never the caller's cloud keys."""

    def __init__(self, command, log, env, ready_url):
        self.command, self.log, self.env, self.ready_url = command, log, env, ready_url
        self.child = None

    def start(self):
        with self.log.open("a") as log:
            self.child = subprocess.Popen(self.command, env=self.env, stdout=log, stderr=log)
        until(lambda: self.child.poll() is not None or get(self.ready_url).ok)
        assert self.child.poll() is None, self.log.read_text()

    def kill(self):
        if self.child:
            self.child.kill()
            self.child.wait()


class Node(Process):
    def __init__(self, folder, rows, origins=("*",), export=None, env=None):
        port, admin_port = free_port(), free_port()
        self.url, self.admin = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{admin_port}"
        self.database, self.export = folder / "site.db", folder / "export"
        self.sql(
            "CREATE TABLE posts (id INTEGER PRIMARY KEY, title TEXT, content TEXT, category TEXT,"
            " published_at INTEGER, likes INTEGER, url TEXT, image TEXT)"
        )
        self.sql("INSERT INTO posts VALUES (?,?,?,?,?,?,?,?)", [[*row.values()] for row in rows])
        config = folder / "config.toml"
        config.write_text(
            CONFIG.format(
                port=port,
                admin_port=admin_port,
                origins=json.dumps(origins),
                export=export or self.export.as_uri(),
            )
        )
        command = [os.environ["HOTLIST_BIN"], "serve", "--config", config]
        super().__init__(command, folder / "log", env or {}, f"{self.url}/readyz")

    def sql(self, statement, rows=((),)):
        with closing(sqlite3.connect(self.database)) as database, database:
            database.executemany(statement, rows)

    def ranking(self, **query):
        return get(f"{self.url}/ranking", params=query).json()

    def change(self, statement):
        """Returns once the node serves the result."""
        before = self.ranking()["version"]
        self.sql(statement)
        token = {"Authorization": "Bearer secret"}
        requests.post(f"{self.admin}/refresh", headers=token, timeout=PATIENCE).raise_for_status()
        until(lambda: self.ranking()["version"] > before)

    def promote(self, id):
        self.change(f"UPDATE posts SET likes = (SELECT max(likes) + 1 FROM posts) WHERE id = {id}")

    def exported(self):
        until((self.export / "index.json").exists)
        return self.export


class Host(ThreadingHTTPServer):
    """Serves a folder to any origin, and refuses preflights, as a plain static host does.

    With an `upstream`, it passes on what is under /hot/. `log` holds (method, path, status).
    """

    def __init__(self, folder, upstream=None):
        super().__init__(("127.0.0.1", 0), lambda *args: Handler(*args, directory=folder))
        self.folder, self.upstream = folder, upstream
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.log = []
        self.failure = None
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, *args):
        # Browsers hang up when they please.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(*args)

    def statuses(self, path):
        return [status for _, asked, status in self.log if path in asked]


class Handler(SimpleHTTPRequestHandler):
    # Chromium ignores the ETag of an HTTP/1.0 answer.
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if self.server.failure:
            self.send_error(self.server.failure)
        elif self.server.upstream and self.path.startswith("/hot/"):
            self.relay()
        else:
            super().do_GET()

    def relay(self):
        url = self.server.upstream + self.path.removeprefix("/hot")
        answer = get(url, headers=dict(self.headers), stream=True)
        self.send_response(answer.status_code)
        for header in answer.headers.items():
            self.send_header(*header)
        super().end_headers()
        self.wfile.write(answer.raw.read())

    def end_headers(self):
        self.send_header("Access-Control-Allow-Origin", "*")
        super().end_headers()

    def log_request(self, code="-", size="-"):
        self.server.log.append((self.command, self.path, int(code)))

    def log_message(self, *_):
        pass
