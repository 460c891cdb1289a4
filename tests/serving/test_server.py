"""The real server, in this process, with a model that needs no training."""

import base64
import io
import json
import os
import shutil
import threading
import time
from contextlib import ExitStack, closing

import httpx
import pytest
from PIL import Image
from support import COLOURS
from web import running

from sightmill.serving import intake, server
from sightmill.serving.answers import MOST_IMAGES
from sightmill.serving.champion import Champion
from sightmill.workspace.versions.models import open_store


def encoded(image, **options):
    image.save(file := io.BytesIO(), "PNG", **options)
    return base64.b64encode(file.getvalue()).decode()


BLUE = encoded(Image.new("RGB", (8, 8), COLOURS["blue"]))
HEAD = b"POST /invocations HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"


@pytest.fixture(scope="module")
def store(two_versions):
    return open_store(two_versions())


@pytest.fixture(scope="module")
def model(store):
    return Champion(store).serving


@pytest.fixture
def web(model):
    with running(lambda: model) as web:
        yield web


def until(condition):
    assert any(condition() or time.sleep(0.01) for _ in range(6000))


def is_closed(client):
    try:
        return client.recv(1) == b""
    except ConnectionError:
        return True


def test_every_form_of_request_is_answered(web):
    forms = [
        {"inputs": {"image": [BLUE]}},
        {"inputs": {"image": BLUE}},
        {"inputs": [BLUE]},
        {"inputs": BLUE},
        {"inputs": [{"image": BLUE}]},
        {"instances": [{"image": BLUE}]},
        {"instances": [BLUE]},
        {"dataframe_records": [{"image": BLUE, "name": "a.png", "other": 1}]},
        {"dataframe_split": {"columns": ["name", "image"], "data": [[None, BLUE]], "index": [0]}},
        {"dataframe_split": {"data": [[BLUE]]}},
    ]
    [plain] = web.ask(forms[0])[1]["predictions"]
    assert list(plain) == ["label", "confidence", "probabilities", "familiar", "version"]
    assert plain["label"] == "blue"
    assert plain["version"] == 1
    for body in forms:
        assert web.ask(body, kind="Application/JSON; charset=UTF-8") == (200, {"predictions": [plain]}), body
    for table in (f"image\n{BLUE}\n", f',name,image\r\n0,,"{BLUE[:8]}\n{BLUE[8:]}"\r\n'):
        assert web.ask(table.encode(), kind="Text/CSV") == (200, {"predictions": [plain]})
    for step in (0, 1e-7):
        params = {"params": {"min_confidence": plain["confidence"] + step}}
        assert web.ask(forms[0] | params)[1]["predictions"] == [plain | {"review": bool(step)}]
    assert web.ask({"inputs": []}) == (200, {"predictions": []})
    assert web.ask(path="ping") == web.ask(path="health") == (200, "\n")
    with closing(web.send(b"GET /version HTTP/1.0\r\n\r\n")) as client:
        assert client.makefile("rb").read().endswith(f"\r\n\r\n{server.mlflow.__version__}".encode())


def test_most_images_are_answered_in_order(web):
    images = [encoded(Image.new("RGB", (8, 8), colour)) for colour in COLOURS.values()]
    answers = web.ask({"inputs": (images * MOST_IMAGES)[:MOST_IMAGES]})[1]["predictions"]
    assert [answer["label"] for answer in answers] == (list(COLOURS) * MOST_IMAGES)[:MOST_IMAGES]


def test_every_bad_request_is_explained_and_never_quoted(web):
    vast = encoded(Image.new("1", (6100, 6100)), transparency=0)
    invalid = [
        ({"inputs": {"image": [BLUE, "dGV4dA=="], "name": ["a.png", "b.png"]}}, "Image 1 (b.png) cannot be read"),
        ({"inputs": [BLUE, vast]}, "6100x6100 pixels would take about 672 MB to decode, and the limit is 640 MB"),
        ({"inputs": [BLUE, "é"]}, "Image 1 is not base64"),
        ({"inputs": [BLUE, None]}, "Image 1 is not base64"),
        ({"inputs": [BLUE] * (MOST_IMAGES + 1)}, "1,000 images at most"),
        ({"inputs": [[]] * 300_000}, "too many values"),
        ({"dataframe_records": [{"picture": BLUE}]}, "no `image` column"),
        ({"inputs": [BLUE], "params": {"top": 3}}, "can hold only min_confidence"),
        ({"inputs": [BLUE], "params": {"min_confidence": 90}}, "a number from 0 to 1"),
    ]
    malformed = [
        (json.dumps({"inputs": [BLUE]}).encode()[:-1], "not valid JSON"),
        (b'{"inputs": "\xff"}', "not valid JSON"),
        (b"[" * 100_000, "nested too deeply"),
        ([BLUE], "exactly one of"),
        ({"inputs": [BLUE], "instances": [BLUE]}, "exactly one of"),
        ({"inputs": {"image": [BLUE], "name": []}}, "same length"),
        ({"dataframe_split": [BLUE]}, "must have `columns`"),
    ]
    for code, cases in (("INVALID_PARAMETER_VALUE", invalid), ("BAD_REQUEST", malformed)):
        for body, cause in cases:
            status, answer = web.ask(body)
            assert status == 400, answer
            assert answer["error_code"] == code, answer
            assert cause in answer["message"], answer
            assert BLUE not in str(answer)
    for table in (b"picture\nabc\n", b'image\n"abc', b"image\n\xff", b"\n"):
        assert web.ask(table, kind="text/csv")[0] == 400
    assert web.ask(b" " * (intake.MOST_BYTES + 1)) == (413, "Content Too Large")
    wrong = (415, {"message": "Send Content-Type application/json or text/csv."})
    assert web.ask(b"PAR1", kind="application/vnd.apache.parquet") == wrong
    assert web.ask(b"{}", kind="application/json; charset=latin-1")[0] == 415
    assert web.ask(path="nothing") == (404, {"detail": "Not Found"})


def test_stalled_clients_give_way_and_are_closed_without_a_word(web, capfd, caplog):
    web.most = 20
    with ExitStack() as stack:
        starts = [b"", b"POST /invoc", HEAD % 10**6 + bytes(50_000)]
        stalled = [stack.enter_context(web.send(start)) for start in starts * 20]
        assert web.ask(path="ping")[0] == web.ask({"inputs": [BLUE]})[0] == 200
        assert len(web.open) <= 20
        web.patience = 0
        assert all(map(is_closed, stalled))
    until(lambda: web.intake.spooled == 0)
    assert "Traceback" not in capfd.readouterr().err + caplog.text


def test_answer_may_outlast_the_patience_and_a_full_queue_is_refused(model, monkeypatch):
    go, body = threading.Event(), json.dumps({"inputs": [BLUE]}).encode()
    with running(lambda: go.wait(60) and model) as web, web.send(HEAD % len(body) + body) as waiting:
        until(lambda: web.intake.queued)
        monkeypatch.setattr(intake, "MOST_QUEUED", 1)
        assert web.ask(body)[0] == 503
        monkeypatch.setattr(intake, "MOST_SPOOLED", 0)
        assert "too many uploads" in web.ask(body + b" " * 50_000)[1]["message"]
        web.patience = 0
        with web.send(b"") as idle:
            assert is_closed(idle)
        web.patience = 60
        go.set()
        assert waiting.makefile("rb").readline() == b"HTTP/1.1 200 OK\r\n"


def test_work_stops_when_its_client_leaves(model, monkeypatch):
    go, body, decoded = threading.Event(), json.dumps({"inputs": [BLUE]}).encode(), []
    monkeypatch.setattr(model.classifier, "normalise", decoded.append)
    with running(lambda: go.wait(60) and model) as web:
        with web.send(HEAD % len(body) + body):
            until(lambda: web.intake.queued)
        until(lambda: not web.open)
        assert web.ask(path="ping")[0] == 200
        go.set()
        until(lambda: not web.intake.queued)
    assert decoded == []


def test_damaged_champion_is_tried_once_and_taken_up_when_repaired(store, monkeypatch, capsys, tmp_path):
    champion, loads, load = Champion(store), [], store.load
    monkeypatch.setattr(store, "load", lambda number: loads.append(number) or load(number))
    graph = store.export_of(2) / "servo/saved_model.pb"
    whole, status = shutil.copy(graph, tmp_path), graph.stat()
    # The size and the modification time give nothing away.
    graph.write_bytes(bytes(status.st_size))
    os.utime(graph, ns=(status.st_atime_ns, status.st_mtime_ns))
    try:
        store.client.set_registered_model_alias(store.name, "champion", "2")
        for _ in range(3):
            champion.look()
        assert champion.serving.version == 1
        assert loads == [2]
        assert capsys.readouterr().err.count("Still serving version 1") == 1
        shutil.copy(whole, graph)
        os.utime(graph, ns=(status.st_atime_ns, status.st_mtime_ns))
        champion.look()
        assert champion.serving.version == 2
    finally:
        store.client.set_registered_model_alias(store.name, "champion", "1")
    champion.look()
    assert champion.serving.version == 1
    assert loads == [2, 2, 1]


def test_predict_takes_a_body_of_any_type_or_a_form_and_refuses_as_invocations_does(web):
    png = base64.b64decode(BLUE)
    for kind in ("application/x-www-form-urlencoded", "image/jpeg", "application/json", ""):
        status, answer = web.ask(png, "predict?top=2&min_confidence=1", kind)
        [row] = answer["predictions"]
        assert status == 200
        assert row["review"] is True
        assert row["version"] == 1
        assert len(row["top"]) == 2
        assert row["top"][0]["label"] == "blue"

    def form(*files, **fields):
        response = httpx.post(
            f"{web.url}predict", files=[("any", file) for file in files], data=fields, trust_env=False
        )
        return response.status_code, response.json()

    refusals = {
        "Image 1 (é.png) cannot be read": form(("a.png", png), ("é.png", b"text")),
        "1,000 images at most": form(*[("a.png", b".")] * (MOST_IMAGES + 1)),
        "Put top in the address": form(("a.png", png), top="2"),
        "has lost its end": web.ask(
            b"--b\r\nContent-Type: x\r\n\r\n" + png, "predict", "Multipart/Form-Data; boundary=b"
        ),
        "form cannot be read": web.ask(b"--b\r\n" + png, "predict", "multipart/form-data; boundary=b"),
        "top must be": web.ask(png, "predict?top=0"),
        "min_confidence must be": web.ask(png, "predict?min_confidence=nan"),
        "no parameter topp": web.ask(png, "predict?topp=2"),
    }
    for cause, (status, answer) in refusals.items():
        assert status == 400, answer
        assert cause in answer["message"], answer


@pytest.mark.parametrize("width", [1280, 390])
def test_page_classifies_what_is_chosen_or_dropped_and_fits_the_screen(web, page, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(web.url)
    name = f"<img src=x>{'long' * 30}.png"
    page.set_input_files("#files", {"name": name, "mimeType": "image/png", "buffer": base64.b64decode(BLUE)})
    page.get_by_role("heading", name="blue").wait_for()
    assert page.locator("small").inner_text() == f"{name} · version 1"
    dropped = page.evaluate_handle(
        "() => { const d = new DataTransfer(); d.items.add(new File(['x'], 'a.txt')); return d }"
    )
    page.dispatch_event("#drop", "drop", {"dataTransfer": dropped})
    page.get_by_role("heading", name="This file cannot be read").wait_for()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
