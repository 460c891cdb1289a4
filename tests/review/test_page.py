"""What the page is offered, and what its server accepts."""

import errno
import io
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import synthetic
from PIL import Image
from playwright.sync_api import expect
from reviewing import Tab, links, log_in, new_image, pick, used
from support import BIN, background, kill, read_until, run_stages, verdict, write_classes

from sightmill.artifacts import Card
from sightmill.core import InputError, ports
from sightmill.core.storage import file_digest as digest
from sightmill.review import desk, waiting
from sightmill.workspace.source import journal_of
from sightmill.workspace.versions.models import export_of
from sightmill.workspace.writer import writing

MARKUP = '<img src=x onerror="document.title=1"><b>&amp;'


@pytest.fixture
def ingested(workspace):
    run_stages(workspace, last="ingest")
    return workspace


@pytest.mark.slow
def test_labels_given_in_a_browser_survive_a_kill_and_are_the_next_versions(registered, page, tmp_path):
    colours = ["red", "blue", "red", "red", "green", "green"]
    files = [new_image(tmp_path, f"{number}.png", colour) for number, colour in enumerate(colours)]
    pick(registered, files[:5])
    registered.kept.mkdir(parents=True)
    files[5] = files[5].rename(registered.kept / "5.png")
    before, port, errors = used(registered), ports.free(), []
    page.on("pageerror", lambda error: errors.append(error))

    def wait(file):
        expect(page.locator("#name")).to_have_attribute("title", str(file), timeout=120_000)
        page.wait_for_selector("body[aria-busy=false]")

    def press(key, then):
        page.keyboard.press(key)
        wait(then)

    def serving():
        return background(BIN / "sightmill", "review", "--port", port, cwd=registered.root)

    with serving() as server:
        log_in(page, links(read_until(server, "Ctrl-C stops"))[0])
        wait(files[0])
        press("Enter", files[1])
        press("x", files[2])
        press("u", files[1])
        press("2", files[2])
        page.keyboard.type("nRED\n")
        expect(page.locator("#warning")).to_contain_text("There is a class called red")
        page.fill("#typed", MARKUP)
        press("Enter", files[3])
        expect(page.locator("#choices b")).to_have_text(["red", "blue", MARKUP])
        page.click("#other")
        expect(page.locator("#matches b")).to_have_text([MARKUP, "blue", "green", "red"])
        page.click("#close")
        press("1", files[4])
        kill(server)
        page.keyboard.press("x")
        expect(page.locator("#status")).to_contain_text("The server did not answer")

    with serving() as server:
        read_until(server, "Ctrl-C stops")
        press("u", files[3])
        page.reload()
        wait(files[3])
        page.click("#leave")
        wait(files[4])
        press("s", files[5])
        # This one was not picked, so the champion is asked.
        page.wait_for_selector("#choices .first:has-text('green')")
        page.keyboard.press("Enter")
        page.wait_for_selector("body[aria-busy=false] #frame:has-text('You skipped 1')")
        page.click("#suspects")
        page.wait_for_selector("body[aria-busy=false] #accept:has-text('Keep label')")
        suspect = page.inner_text("#name")
        page.click("#accept")
        expect(page.locator("#count")).to_contain_text("6 decided")
    assert errors == []
    assert page.title() == "Review · Sightmill"

    given = {digest(files[number]): name for number, name in {0: "red", 1: "blue", 2: MARKUP, 5: "green"}.items()}
    synthetic.run(registered)
    assert used(registered) == before | {image: (name, "train") for image, name in given.items()}
    seen = {image: name for name, images in Card.read(export_of(registered, 2)).seen.items() for image in images}
    assert {image: name for image, name in seen.items() if image not in before} == given
    assert verdict(registered)["outcome"] != "promoted"
    assert suspect not in (registered.reports / "suspects.csv").read_text()
    offered = [item["name"] for item in Tab(registered).all("suspects")]
    assert suspect not in offered
    assert len(offered) == (registered.reports / "suspects.csv").read_text().count("\n") - 1


def test_picks_come_before_waiting_images_and_none_that_is_gone_changed_or_labelled(ingested, images, tmp_path):
    files = [new_image(tmp_path, f"{number}.png") for number in range(3)]
    pick(ingested, [*files, images / "red/0.png"])
    files[0].unlink()
    new_image(tmp_path, "1.png", "blue")
    loose = new_image(tmp_path, "w.png").rename(images / "w.png")
    (images / "cut.png").write_bytes(loose.read_bytes()[:200])
    items = (tab := Tab(ingested)).all()
    assert [(item["name"], bool(item["top"])) for item in items] == [(str(files[2]), True), (str(loose), False)]
    assert "no model yet" in tab.client.get(f"/suggestions/{digest(loose)}").json()["remark"]
    assert [item["name"] for item in Tab(ingested, images).all()] == [str(loose)]

    new_image(tmp_path, "2.png", "blue")
    assert tab.send(items[0], "red").status_code == 409
    assert journal_of(ingested).read() == []


def test_only_the_image_that_is_asked_for_is_opened(ingested, tmp_path, monkeypatch):
    files, opened, read = [new_image(tmp_path, f"{number:02}.png") for number in range(20)], set(), waiting.read
    monkeypatch.setattr(waiting, "read", lambda file: opened.add(file) or read(file))
    assert Tab(ingested, files[0].parent).next()["name"] == str(files[0])
    assert opened == {files[0]}


def test_two_servers_decide_during_a_run_and_neither_overwrites_the_other(ingested, tmp_path):
    folder = write_classes(tmp_path / "new", 3, prefix="new")
    tabs = {name: Tab(ingested, folder) for name in ("red", "blue")}
    items = {name: tab.all() for name, tab in tabs.items()}
    with writing(ingested), ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda name: [tabs[name].send(item, name) for item in items[name]], tabs))
    assert [sorted(answer.status_code for answer in pair) for pair in zip(*answers, strict=True)] == [[200, 409]] * 9
    saved = {a.json()[0]["digest"]: name for name, own in zip(tabs, answers, strict=True) for a in own if a.is_success}
    assert {decision.digest: decision.label for decision in journal_of(ingested).read()} == saved

    first = next(answer.json()[0] for own in answers for answer in own if answer.is_success)
    assert [tab.undo(first).status_code for tab in tabs.values()] == [200, 409]


@pytest.mark.parametrize("path", ["new/a.png", "images/red/0.png"])
def test_full_disk_is_said_and_the_decision_can_be_made_again(ingested, tmp_path, monkeypatch, path):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    new_image(tmp_path, "a.png")
    item = (tab := Tab(ingested, tmp_path / path)).next()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert "The disk is full" in tab.send(item, "red").json()["message"]
    tab.decide(item, "blue")
    assert [decision.label for decision in journal_of(ingested).read()] == ["blue"]


def test_class_names_are_checked(ingested, tmp_path):
    item = (tab := Tab(ingested, new_image(tmp_path, "a.png"))).next()
    assert [tab.send(item, name).status_code for name in (" ", "a\nb", "x" * 201, "Red")] == [400, 400, 400, 409]
    tab.decide(tab.decide(item, "Red", insist=True), " cafe\u0301 ")
    assert [name for name, _ in tab.client.get("/classes").json()] == ["blue", "caf\xe9", "green", "red"]


@pytest.mark.parametrize(
    "headers", [{"origin": "http://other.example"}, {"origin": "http://127.0.0.1:8000"}, {"host": "other.example"}]
)
def test_request_from_another_origin_or_host_name_is_refused(ingested, tmp_path, headers):
    item = (tab := Tab(ingested, new_image(tmp_path, "a.png"))).next()
    tab.client.headers.update(headers)
    answers = [tab.send(item, "red"), *map(tab.client.get, ("/", "/labels.csv", f"/pictures/{item['digest']}"))]
    assert [answer.status_code for answer in answers] == [403] * 4
    assert journal_of(ingested).read() == []


def test_empty_folder_is_refused(ingested, tmp_path):
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="holds no files"):
        Tab(ingested, tmp_path / "empty")


def test_clone_that_has_no_snapshot_is_refused(workspace):
    workspace.dvc_lock.touch()
    with pytest.raises(InputError, match="has no snapshot yet"):
        Tab(workspace)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
def test_picture_is_upright_and_keeps_its_shape(kind):
    (exif := Image.Exif())[0x0112] = 6
    Image.new("RGB", (400, 100)).save(content := io.BytesIO(), kind, exif=exif)
    assert Image.open(io.BytesIO(desk.picture_of(content.getvalue(), 200, 16)[0])).size == (50, 200)
