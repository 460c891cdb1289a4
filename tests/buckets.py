"""S3 servers on loopback, and a proxy that counts and spoils what they are asked."""

import http.client
import json
import os
import shutil
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import boto3
import pytest
from botocore.exceptions import BotoCoreError, ClientError

HOST = "127.0.0.1"
_PORTS = [f"{server}.port{kind}" for server in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


def variables(endpoint):
    """Nothing is taken from the developer's own AWS settings, or from a metadata service."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "tester",
        "AWS_SECRET_ACCESS_KEY": "the-tests-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": HOST,
    }


def client(env):
    keys = {name.lower(): env[name] for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
    return boto3.client("s3", env["AWS_DEFAULT_REGION"], endpoint_url=env["AWS_ENDPOINT_URL"], **keys)


def upload(s3, folder, bucket, prefix):
    def put(file):
        s3.put_object(Bucket=bucket, Key=f"{prefix}/{file.relative_to(folder)}", Body=file.read_bytes())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(put, (file for file in folder.rglob("*") if file.is_file())))


@contextmanager
def seaweed(folder):
    """Runs SeaweedFS with its data in `folder`, and yields the environment variables for it. It has no bucket yet."""
    if not (program := shutil.which("weed")):
        pytest.skip("SeaweedFS's weed is not on PATH")
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        ports = {name: held.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for name in _PORTS}
    env = variables(f"http://{HOST}:{ports['s3.port']}")
    keys = {"accessKey": env["AWS_ACCESS_KEY_ID"], "secretKey": env["AWS_SECRET_ACCESS_KEY"]}
    users = {"identities": [{"name": "tester", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}]}
    (folder / "users.json").write_text(json.dumps(users))
    options = {
        **ports,
        **dict.fromkeys(["ip", "ip.bind", "s3.ip.bind"], HOST),
        "dir": folder,
        "s3.config": folder / "users.json",
        "s3.port.iceberg": 0,
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 256,
        "volume.max": 100,
    }
    arguments = [program, "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
    with (
        (folder / "weed.log").open("ab") as log,
        subprocess.Popen(arguments, cwd=folder, env={"HOME": str(folder)}, stdout=log, stderr=log) as server,
    ):
        try:
            _wait_for(client(env), server, folder / "weed.log")
            yield env
        finally:
            server.kill()


def _wait_for(s3, server, log):
    for _ in range(120):
        assert server.poll() is None, log.read_text()[-2000:]
        with suppress(BotoCoreError, ClientError):
            return s3.list_buckets()
        time.sleep(1)
    pytest.fail(f"SeaweedFS did not start: {log.read_text()[-2000:]}")


class Watcher(ThreadingHTTPServer):
    """Passes requests on to `endpoint`, unless `spoil` gives a status for one."""

    request_queue_size = 64

    def __init__(self, endpoint):
        super().__init__((HOST, 0), _Forwarder)
        self.target, self.address = urlsplit(endpoint).netloc, f"http://{HOST}:{self.server_port}"
        self.requests, self.spoil = [], lambda method, path: None

    def take(self):
        """Since the last time: the keys that were downloaded, and how many other requests there were."""
        requests, self.requests = self.requests, []
        keys = [unquote(path).split("/", 2)[2] for method, path in requests if method == "GET" and "?" not in path]
        return sorted(keys), len(requests) - len(keys)


class _Forwarder(BaseHTTPRequestHandler):
    def forward(self):
        self.server.requests.append((self.command, self.path))
        if status := self.server.spoil(self.command, self.path):
            code = {403: "AccessDenied", 404: "NoSuchKey", 503: "SlowDown"}[status]
            body = f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()
            headers = [("Content-Length", len(body))]
        else:
            connection = http.client.HTTPConnection(self.server.target)
            connection.request(self.command, self.path, headers=dict(self.headers))
            status, headers, body = (reply := connection.getresponse()).status, reply.getheaders(), reply.read()
            connection.close()
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in ("transfer-encoding", "connection"):
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_GET = do_HEAD = forward


@contextmanager
def watching(endpoint):
    with Watcher(endpoint) as watcher:
        threading.Thread(target=watcher.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield watcher
        finally:
            watcher.shutdown()
