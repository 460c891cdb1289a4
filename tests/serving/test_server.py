"""The real server, in this process, with a model that needs no training."""

import base64
import io
import json
import os
import shutil
import struct
import threading
import time
import zlib
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import httpx
import pytest
from PIL import Image
from support import COLOURS
from web import running

from sightmill.core import InputError, progress
from sightmill.serving import answers, connections, server, tokens
from sightmill.serving.champion import Champion
from sightmill.serving.questions import MOST_BYTES, MOST_IMAGES
from sightmill.workspace.versions.models import open_store


def encoded(image, **options):
    image.save(file := io.BytesIO(), "PNG", **options)
    return base64.b64encode(file.getvalue()).decode()


def png_header(side):
    """It claims that size, and has one transparent pixel."""
    Image.new("RGBA", (1, 1)).save(file := io.BytesIO(), "PNG")
    chunk = b"IHDR" + struct.pack(">II", side, side) + file.getvalue()[24:29]
    return file.getvalue()[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + file.getvalue()[33:]


BLUE = encoded(Image.new("RGB", (8, 8), COLOURS["blue"]))
HEAD = b"POST /invocations HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
BODY = json.dumps({"inputs": [BLUE]}).encode()
ONE = HEAD % len(BODY) + BODY


@pytest.fixture(scope="module")
def store(two_versions):
    return open_store(two_versions())


@pytest.fixture(scope="module")
def model(store):
    return Champion(store).serving


@pytest.fixture(scope="module")
def web(model):
    with running(lambda: model) as web:
        yield web


@contextmanager
def held_back(model, monkeypatch):
    """Yields two events: scoring sets the first, and then waits for the second."""
    begun, go, score = threading.Event(), threading.Event(), model.classifier.score
    monkeypatch.setattr(model.classifier, "score", lambda pngs: begun.set() or (go.wait(60) and score(pngs)))
    try:
        yield begun, go
    finally:
        go.set()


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


def test_image_too_large_for_a_share_of_the_memory_is_answered_with_the_whole(web):
    large = encoded(Image.new("RGBA", (3300, 3300), COLOURS["blue"]), compress_level=1)
    status, answer = web.ask({"inputs": [BLUE, large, BLUE]})
    assert status == 200
    assert answer == web.ask({"inputs": [BLUE] * 3})[1]


def test_most_images_are_answered_in_order(web):
    images = [encoded(Image.new("RGB", (8, 8), colour)) for colour in COLOURS.values()]
    rows = web.ask({"inputs": (images * MOST_IMAGES)[:MOST_IMAGES]})[1]["predictions"]
    assert [row["label"] for row in rows] == (list(COLOURS) * MOST_IMAGES)[:MOST_IMAGES]


def test_every_bad_request_is_explained_and_never_quoted(web):
    vast = base64.b64encode(png_header(17_000)).decode()
    invalid = [
        ({"inputs": {"image": [BLUE, "dGV4dA=="], "name": ["a.png", "b.png"]}}, "Image 1 (b.png) cannot be read"),
        ({"inputs": [BLUE, vast]}, "Image 1 cannot be read: it takes more than the limit of 640 MB to decode"),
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
    assert web.ask(b" " * (MOST_BYTES + 1)) == (413, "Content Too Large")
    wrong = (415, {"message": "Send Content-Type application/json or text/csv."})
    assert web.ask(b"PAR1", kind="application/vnd.apache.parquet") == wrong
    assert web.ask(b"{}", kind="application/json; charset=latin-1")[0] == 415
    assert web.ask(path="nothing") == (404, {"detail": "Not Found"})


def test_stalled_clients_give_way_and_are_closed_without_a_word(web, monkeypatch, capfd, caplog):
    monkeypatch.setattr(connections, "MOST_CONNECTIONS", 20)
    with ExitStack() as stack:
        starts = [b"", b"POST /invoc", HEAD % 10**6 + bytes(50_000)]
        stalled = [stack.enter_context(web.send(start)) for start in starts * 20]
        assert web.ask(path="ping")[0] == 200
        assert web.ask({"inputs": [BLUE]})[0] == 200
        assert len(web.server_state.connections) <= 20
        monkeypatch.setattr(connections, "PATIENCE_SECONDS", 0)
        assert all(map(is_closed, stalled))
    until(lambda: web.answerer.spooled == 0)
    assert "Traceback" not in capfd.readouterr().err + caplog.text


def test_trickle_does_not_hold_a_connection(web, monkeypatch):
    monkeypatch.setattr(connections, "PATIENCE_SECONDS", 0.2)
    with web.send(HEAD % 10**6) as client, pytest.raises(ConnectionError):
        until(lambda: client.sendall(b" "))


def test_stopping_finishes_the_answers_under_way_and_waits_for_no_stalled_upload(model, monkeypatch):
    monkeypatch.setattr(connections, "_PATIENCE_WHEN_STOPPING", 0)
    with running(lambda: model) as web, held_back(model, monkeypatch) as (begun, go), web.send(ONE) as waiting:
        assert begun.wait(60)
        with web.send(HEAD % 10**6 + b" ") as stalled:
            until(lambda: web.answerer.spooled > len(BODY))
            web.should_exit = True
            assert is_closed(stalled)
        go.set()
        assert waiting.makefile("rb").readline() == b"HTTP/1.1 200 OK\r\n"


def test_answer_may_outlast_the_patience_and_a_full_queue_is_refused(web, model, monkeypatch):
    with held_back(model, monkeypatch) as (begun, go), web.send(ONE) as waiting:
        assert begun.wait(60)
        monkeypatch.setattr(answers, "MOST_QUEUED", 1)
        refused = httpx.post(f"{web.url}predict", content=b"x", trust_env=False)
        assert refused.status_code == 503
        assert refused.headers["Retry-After"] == "5"
        monkeypatch.setattr(answers, "MOST_SPOOLED", 0)
        assert "too many uploads" in web.ask(BODY + b" " * 50_000)[1]["message"]
        with monkeypatch.context() as impatient, web.send(b"") as idle:
            impatient.setattr(connections, "PATIENCE_SECONDS", 0)
            assert is_closed(idle)
        go.set()
        assert waiting.makefile("rb").readline() == b"HTTP/1.1 200 OK\r\n"


def test_work_stops_when_its_client_leaves(web, model, monkeypatch):
    body, others = json.dumps({"inputs": [BLUE] * 100}).encode(), set(web.server_state.connections)
    with held_back(model, monkeypatch) as (begun, go):
        with web.send(HEAD % len(body) + body):
            assert begun.wait(60)
        until(lambda: web.server_state.connections <= others)
        begun.clear()
        go.set()
        until(lambda: not web.answerer.queued)
    assert not begun.is_set()


def test_fault_of_the_server_is_a_500(web, model, monkeypatch):
    monkeypatch.setattr(model.classifier, "score", lambda _: 1 / 0)
    status, answer = web.ask(BODY)
    assert status == 500
    assert answer["error_code"] == "INTERNAL_ERROR"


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

    assert form(("a.png", png), (None, png)) == web.ask({"inputs": [BLUE, BLUE]})
    refusals = {
        "is empty": web.ask(b"--b--\r\n", "predict", "multipart/form-data; boundary=b"),
        "Missing boundary": web.ask(png, "predict", "multipart/form-data"),
        "Image 1 (é.png) cannot be read": form(("a.png", png), ("é.png", b"text")),
        "1,000 images at most": form(*[("a.png", b".")] * (MOST_IMAGES + 1)),
        "Put top in the address": form(("a.png", png), top="2"),
        "has lost its end": web.ask(
            b"--b\r\nContent-Disposition: form-data; name=a\r\n\r\n" + png, "predict", "Multipart/Form-Data; boundary=b"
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


def test_page_names_the_cause_of_each_failure_and_shows_the_newest_answer(web, page):
    def drop(content="'x'", is_folder=False):
        made = f"const f = new File([{content}], 'a'), d = new DataTransfer(); d.items.add(f);"
        unreadable = "Blob.prototype.arrayBuffer = () => Promise.reject();" * is_folder
        page.dispatch_event(
            "#drop", "drop", {"dataTransfer": page.evaluate_handle(f"() => {{{made}{unreadable} return d}}")}
        )

    page.set_viewport_size({"width": 390, "height": 300})
    page.goto(web.url)
    drop("")
    page.get_by_role("heading", name="This file is empty").wait_for()
    for status, words in ((502, "could not reach it"), (413, "refused the file as too large")):
        page.route("**/predict*", partial(lambda status, route, _: route.fulfill(status=status, body="<html>"), status))
        drop()
        page.get_by_role("heading", name=words).wait_for()
    page.evaluate("document.body.style.paddingBottom = '200vh'; scrollTo(0, 9999)")
    drop("", is_folder=True)
    (heading := page.get_by_role("heading", name="This is a folder")).wait_for()
    assert 0 <= heading.bounding_box()["y"] < 300


def test_other_sites_pages_are_refused(web):
    for headers in ({"Origin": "http://other.example"}, {"Host": "other.example"}):
        assert httpx.post(f"{web.url}predict", content=b"x", headers=headers, trust_env=False).status_code == 403


def test_token_is_needed_for_all_but_the_health_checks(model, page, monkeypatch):
    monkeypatch.setenv(tokens.VARIABLE, token := "with/every+kind:of%41#sign=")
    with running(lambda: model, login=tokens.token_for("127.0.0.1", None).login) as web:
        asked = [("POST", "invocations", BODY), ("POST", "predict", base64.b64decode(BLUE))]
        asked += [("GET", path, None) for path in ("", "metrics", "version", "ping", "health")]
        for given, status in (("", 401), ("Basic é", 401), (f"Bearer {token}x", 401), (f"Bearer {token}", 200)):
            headers = {"Authorization": given.encode(), "Content-Type": "application/json"}
            with httpx.Client(base_url=web.url, headers=headers, trust_env=False) as client:
                found = [client.request(method, path, content=body).status_code for method, path, body in asked]
            assert found == [status] * 5 + [200] * 2
        page.goto(web.url)
        page.fill("#secret", token)
        page.keyboard.press("Enter")
        page.set_input_files("#files", {"name": "a.png", "mimeType": "image/png", "buffer": base64.b64decode(BLUE)})
        page.wait_for_selector("article h2:text-is('blue')")


def test_beyond_loopback_a_token_is_kept_or_must_be_given(tmp_path, monkeypatch):
    kept = tmp_path / "logins/serve"
    assert tokens.token_for("127.0.0.1", kept) is None
    token = tokens.token_for("0.0.0.0", kept)
    assert token == tokens.token_for("0.0.0.0", kept)
    assert (kept.read_text().strip(), kept.stat().st_mode & 0o777) == (token.login.secret, 0o600)
    assert token.login.secret not in token.curl_option + token.place + token.login.hint
    kept.chmod(0o644)
    assert tokens.token_for("0.0.0.0", kept) != token
    with pytest.raises(InputError, match="--no-token"):
        tokens.token_for("0.0.0.0", None)
    for weak in ("", "short"):
        monkeypatch.setenv(tokens.VARIABLE, weak)
        with pytest.raises(InputError, match="16 or more"):
            tokens.token_for("0.0.0.0", kept)


def test_following_outlives_a_terminal_that_cannot_be_written_to(store, monkeypatch):
    def fail(*_):
        raise OSError

    monkeypatch.setattr(progress, "emit", fail)
    monkeypatch.setattr("sightmill.serving.champion._SECONDS_BETWEEN_LOOKS", 0.01)
    with Champion(store).following() as serving:
        for number in (2, 1):
            store.client.set_registered_model_alias(store.name, "champion", str(number))
            until(lambda number=number: serving().version == number)
