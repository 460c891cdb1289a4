"""Who may decide, whose name a decision has, and that two people are shown different images."""

import csv
import getpass
import io

import httpx
import pytest
from playwright.sync_api import expect
from reviewing import Tab, browsing, converted, new_image, settle
from support import make_workspace, run_stages

from sightmill.api import labelling
from sightmill.review import leases
from sightmill.workspace.source import journal_of

NAME = "=Zoë <b>50%</b>"


@pytest.fixture
def folder(workspace, tmp_path):
    run_stages(workspace, last="ingest")
    for number in range(6):
        new_image(tmp_path, f"{number}.png")
    return tmp_path / "new"


def test_each_decision_has_the_name_of_who_made_it(workspace, folder, tmp_path):
    ana = (own := Tab(workspace, folder)).colleague("Ana")
    own.decide(own.next(), "red")
    # What a page says of the name does not count.
    ana.decide(ana.next() | {"by": "Ben"}, "blue")
    ana.decide(ana.next(), None)
    for name in ("", getpass.getuser().upper(), "a" * 61, "a\0b"):
        assert own.colleague(name).send(own.next(), "red").status_code == 403
    (table := tmp_path / "table.csv").write_text(f"path,label\n{folder}/5.png,green\n")
    labelling.import_labels(workspace, table)
    labelling.export_labels(workspace, manifest := tmp_path / "labels.csv")
    found = {row["label"]: row["decided_by"] for row in csv.DictReader(manifest.open()) if row["decision"]}
    assert found == {"red": getpass.getuser(), "blue": "Ana", "": "Ana", "green": getpass.getuser()}
    assert converted(make_workspace(tmp_path / "other", manifest)) == converted(workspace)


def test_an_image_is_shown_to_one_person_until_its_lease_ends(workspace, folder):
    ana, now = (own := Tab(workspace, folder)).colleague("Ana"), [0]
    own.desk.leases = leases.Leases(lambda: now[0])
    first = own.next()
    ahead = own.next(passed=[first["digest"]])
    assert own.next() == first
    others = ana.all()
    assert len(others) == 4
    assert first not in others
    assert ahead not in others
    ending = ana.client.post("/ending", json={"pile": "new", "passed": [item["digest"] for item in others]})
    assert "Other people have 2 more on their screens." in ending.json()
    now[0] = leases.SECONDS + 1
    assert ana.next() == first
    assert own.next() == ahead


def test_links_let_in_the_user_and_a_named_colleague_and_nobody_else(workspace, folder, page, mock_server):
    other = page.context.browser.new_page()
    with browsing(page, folder, "-w", workspace.root, "--host", "127.0.0.1") as (own, invitation), other:
        address, secret = own.split("/sign-in#")
        with httpx.Client(base_url=address, trust_env=False) as client:
            item = client.post("/next", json={"pile": "new", "passed": []}, auth=("", secret)).json()
            for auth in (None, ("", ""), ("", secret[:-1])):
                step = {"choices": [{"item": item, "label": "red"}]}
                assert client.post("/decide", json=step, auth=auth).status_code == 401
                assert client.get(f"/pictures/{item['digest']}", auth=auth).status_code == 401
        assert journal_of(workspace).read() == []

        other.goto(f"{address}/sign-in#wrong")
        expect(other.locator("#fault")).to_contain_text("wrong")
        other.goto(invitation)
        other.fill("#name", NAME)
        other.keyboard.press("Enter")
        expect(settle(other).locator("#name")).to_contain_text(".png")
        assert settle(page).locator("#name").inner_text() != other.locator("#name").inner_text()
        for each in (page, other):
            each.click("#choices button:has-text('red')")
            expect(settle(each).locator("#status")).to_contain_text("saved as red")
        page.click("#decided")
        expect(settle(page).locator("#earlier small")).to_have_text([f"by {NAME}", f"by {getpass.getuser()}"])
        rows = csv.DictReader(io.StringIO(page.evaluate("fetch('labels.csv').then(answer => answer.text())")))
        assert f"'{NAME}" in {row["decided_by"] for row in rows}

        # A server on another port is sent nothing, and its page cannot use the browser's login.
        seen = []
        page.goto(mock_server(lambda sent: seen.append(str(sent.headers).lower()) or (200, {}, b"text")))
        with page.expect_response("**/decide") as answer:
            options = {"method": "POST", "mode": "no-cors", "credentials": "include"}
            page.evaluate("([url, options]) => { fetch(url, options).catch(() => {}) }", [f"{address}/decide", options])
        assert answer.value.status == 403
        assert seen
        assert not any("authorization" in headers or "cookie" in headers for headers in seen)
        page.evaluate("url => { location = url }", address)
        expect(settle(page).locator("#count")).to_contain_text("2 decided")
    assert not any(secret in log.read_text() for log in workspace.log("any").parent.iterdir())
