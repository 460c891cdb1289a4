"""Peak memory and the slowest /ping of a real `sightmill serve`, under each kind of heavy or broken request.

    python benchmarks/serve_load.py WORKSPACE [WORD]...

It serves a copy of the workspace's store, with at most 1,024 open files. WORDs choose among the trials.
Memory is the sum of the resident sizes of the server and its helpers, which is read every 5 ms.
"""

import base64
import http.client
import io
import json
import multiprocessing
import resource
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

from sightmill.core import ports, processes
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions.models import open_store

PORT = ports.free()
PHONE = (16_320, 12_240)
FORM = "multipart/form-data; boundary=b"


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def photo(size, **options):
    """Noise, enlarged so that it packs about as a photo does: 200 megapixels take over 20 MB."""
    noise = np.random.default_rng(0).integers(0, 256, (size[1] // 12, size[0] // 12, 3), np.uint8)
    return saved(Image.fromarray(noise).resize(size, Image.Resampling.BILINEAR), "JPEG", **options)


def body(*files):
    return json.dumps({"inputs": {"image": [base64.b64encode(file).decode() for file in files]}}).encode()


def form(file):
    return b'--b\r\nContent-Disposition: form-data; name="image"; filename="a.jpg"\r\n\r\n%b\r\n--b--\r\n' % file


def ask(method, path, content=None, kind="application/json"):
    connection = http.client.HTTPConnection(ports.LOOPBACK, PORT, timeout=900)
    connection.request(method, path, content, {"Content-Type": kind})
    (response := connection.getresponse()).read()
    connection.close()
    return response.status


def post(content, clients=1, kind="application/json", path="/invocations"):
    with ThreadPoolExecutor(clients) as pool:
        statuses = Counter(pool.map(lambda _: ask("POST", path, content, kind), range(clients)))
    return ", ".join(f"{count} x {status}" for status, count in statuses.items())


def together(*contents):
    with ThreadPoolExecutor() as pool:
        return " and ".join(pool.map(partial(post, clients=2), contents))


def stall(sent, wait):
    """1,100 clients send this and no more. With `wait`, until the server has closed them all."""
    with ExitStack() as stack:
        clients = [stack.enter_context(socket.create_connection((ports.LOOPBACK, PORT), 120)) for _ in range(1100)]
        for client in clients:
            with suppress(ConnectionError):
                client.sendall(sent)
        time.sleep(3)
        outcome = f"meanwhile {post(body(photo((224, 224))))}"
        for client in clients if wait else []:
            with suppress(ConnectionError):
                assert client.recv(1) == b""
    return outcome + ", all closed" * wait


def promote(store, damage):
    """A new version with the champion's files, and then a return to the champion."""
    champion = store.find("champion")
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(store.model_folder(champion), folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
        if damage:
            max(Path(folder).rglob("*.data-*"), key=lambda file: file.stat().st_size).write_bytes(b"cut")
        number = store.client.create_model_version(store.name, Path(folder).as_uri()).version
        store.client.set_registered_model_alias(store.name, "champion", number)
        time.sleep(30 if damage else 12)
        outcome = f"then {post(body(photo((224, 224))))}"
        store.client.set_registered_model_alias(store.name, "champion", champion.version)
        time.sleep(2 if damage else 12)
    return outcome


def trials(store):
    """Each makes its request beforehand, and gives the function that sends it."""
    upload = (
        b"POST /invocations HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        b"Content-Length: 9999999\r\n\r\n"
    )
    small = photo((224, 224))

    def blank(mode, side, **options):
        return saved(Image.new(mode, (side, side)), "PNG", **options)

    return {
        "One small photo": lambda: partial(post, body(small)),
        "Two 17000x17000 one-bit PNGs": lambda: partial(post, body(*[blank("1", 17_000)] * 2)),
        "The same with transparency": lambda: partial(post, body(*[blank("1", 17_000, transparency=0)] * 2)),
        "8 clients, a 35-megapixel transparent PNG": lambda: partial(post, body(blank("RGBA", 5900)), 8),
        "4 clients, a 200-megapixel JPEG": lambda: partial(post, body(photo(PHONE)), 4),
        "4 clients, a 200-megapixel progressive JPEG": lambda: partial(post, body(photo(PHONE, progressive=True)), 4),
        "16 clients, 63 MB": lambda: partial(post, body(small + bytes(47_000_000), small), 16),
        "16 clients, 63 MB that is cut short": lambda: partial(post, body(small + bytes(47_000_000))[:-1], 16),
        "16 clients, a form of 63 MB": lambda: partial(post, form(small + bytes(63_000_000)), 16, FORM, "/predict"),
        "63 MB of CSV": lambda: partial(post, b"image\n" + base64.b64encode(small + bytes(47_000_000)), 2, "text/csv"),
        "Nested JSON": lambda: partial(post, b"[" * 60_000_000),
        "20 million empty lists": lambda: partial(post, b'{"inputs": [' + b"[]," * 20_000_000 + b"[]]}"),
        "1,100 idle connections": lambda: partial(stall, b"", False),
        "1,100 stalled uploads": lambda: partial(stall, upload + bytes(200_000), True),
        "A damaged champion": lambda: partial(promote, store, True),
        "A promotion and a rollback": lambda: partial(promote, store, False),
        "Then progressive JPEGs among small photos": lambda: partial(
            together, body(*[small] * 40), body(photo(PHONE, progressive=True))
        ),
        "1,000 photos": lambda: partial(post, body(*[photo((640, 480))] * 1000)),
    }


def ping(slowest):
    """In a process of its own, so that it does not wait for this one's threads."""
    while True:
        start = time.monotonic()
        assert ask("GET", "/ping") == 200
        slowest.value = max(slowest.value, time.monotonic() - start)
        time.sleep(0.05)


def weigh(pid, peak):
    """A page that several processes share counts in each."""
    server = psutil.Process(pid)
    while True:
        # Until it has become a helper, a new process shows the server's own memory.
        with suppress(psutil.Error):
            family = [server, *(child for child in server.children() if child.cmdline() != server.cmdline())]
            for _ in range(20):
                peak.value = max(peak.value, sum(process.memory_info().rss for process in family))
                time.sleep(0.005)


def measure(workspace, server, words):
    slowest, peak = multiprocessing.Value("d"), multiprocessing.Value("d")
    (scales := multiprocessing.Process(target=weigh, args=[server.pid, peak], daemon=True)).start()
    (pinger := multiprocessing.Process(target=ping, args=[slowest], daemon=True)).start()
    for name, prepare in trials(open_store(workspace)).items():
        if words and not any(word in name for word in words):
            continue
        send = prepare()
        slowest.value, peak.value, start = 0, 0, time.monotonic()
        outcome, seconds = send(), time.monotonic() - start
        time.sleep(1)
        assert pinger.is_alive(), "/ping failed"
        figures = f"{seconds:.1f} s | {peak.value / 1e9:.2f} GB | {slowest.value:.2f} s"
        print(f"| {name} | {outcome} | {figures} |", flush=True)
    pinger.kill()
    scales.kill()
    print(f"The log has {workspace.log(f'serve-{PORT}').stat().st_size:,} bytes.")


def main(source, *words):
    processes.set_defaults()
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(Path(source, "mlflow"), Path(folder, "mlflow"))
        Path(folder, ".sightmill").mkdir()
        for name in ("params.yaml", ".sightmill/format"):
            shutil.copy(Path(source, name), Path(folder, name))
        command = [Path(sys.executable).with_name("sightmill"), "serve", "-w", folder, "--port", str(PORT)]
        limit = partial(resource.setrlimit, resource.RLIMIT_NOFILE, (1024, 1024))
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=limit) as server:
            try:
                assert any("Ctrl-C stops" in line for line in server.stdout)
                measure(Workspace.open(Path(folder)), server, words)
            finally:
                server.terminate()


if __name__ == "__main__":
    main(*sys.argv[1:])
