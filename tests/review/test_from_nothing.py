"""A workspace whose labels all come from review."""

import csv
import io
import shutil
import time
from contextlib import closing

import pytest
from playwright.sync_api import expect
from reviewing import Tab, browsing, converted, settle
from support import COLOURS, command, read_json, run_stages, set_params, verdict, write_classes, write_image

from sightmill.api.labelling import import_labels, workspace_for
from sightmill.artifacts import Pick, is_reserved
from sightmill.core import InputError
from sightmill.core.params import file as params_file
from sightmill.core.storage import file_digest
from sightmill.review.desk import Choice, Desk
from sightmill.review.picking import pick
from sightmill.review.pool import Pool
from sightmill.workspace.layout import Workspace
from sightmill.workspace.source import journal_of

TWO = {name: COLOURS[name] for name in ("red", "blue")}


def write_flat(folder, count):
    return [write_image(folder / f"{name}-{n}.png", colour) for name, colour in TWO.items() for n in range(count)]


def colour_of(name):
    return str(name).rpartition("/")[2].partition("-")[0]


@pytest.fixture
def files(tmp_path):
    return write_flat(tmp_path / "photos", 24)


@pytest.fixture
def bare(files, tmp_path):
    workspace_for(tmp_path / "bare", [tmp_path / "photos"], {})
    return Workspace.at(tmp_path / "bare")


def test_from_a_folder_to_a_champion_in_a_browser(files, tmp_path, page, empty_store):
    workspace, kinds = Workspace.at(tmp_path / "ws"), set()
    with browsing(page, tmp_path / "photos", "-w", workspace.root):
        page.wait_for_selector("#tiles")
        while settle(page).locator("#tiles").count():
            names = [colour_of(image.get_attribute("alt")) for image in page.locator("#tiles img").all()]
            assert page.evaluate(ALL_IN_VIEW)
            kinds.add(reason := page.inner_text("#reason").partition(".")[0])
            if reason == "These look alike":
                page.keyboard.type(f"n{names[0]}\n")
                # The last is taken out, and must come again.
                for place, name in enumerate(names):
                    if name != names[0] or place == len(names) - 1 > 3:
                        page.locator(".face").nth(place).click()
            elif "at random" in reason:
                expect(page.locator("#tiles b")).to_have_text(["?"] * len(names))
                for name in names:
                    page.keyboard.press(str(1 + page.locator("#choices b").all_inner_texts().index(name)))
            else:
                expect(page.locator("#tiles b")).to_have_text(names)
                for key, text in (("ArrowRight", names[0]), ("f", min(TWO.keys() - {names[0]})), ("f", names[0])):
                    page.keyboard.press(key)
                    expect(page.locator("#tiles b").first).to_have_text(text)
            if len(kinds) == 1:
                labelled = page.locator("#tiles b").all_inner_texts()
                for tab in ("#decided", "#grid"):
                    settle(page).click(tab)
                expect(settle(page).locator("#tiles b")).to_have_text(labelled)
            saved = len(journal_of(workspace).standing([]))
            page.keyboard.press("Enter")
            if not saved:
                settle(page).keyboard.press("u")
                assert settle(page).locator("#tiles img").count() == len(names)
                assert journal_of(workspace).standing([]) == {}
                page.keyboard.press("Enter")
        for words in ("That is all", "is right on 100% of", f"sightmill run -w {workspace.root}"):
            expect(page.locator("#frame")).to_contain_text(words)
        expect(page.locator("#count")).to_have_text("48 decided, 0 left")
    assert {"These look alike", "These were drawn at random to measure the model"} < kinds
    set_params(empty_store(workspace), {"train.epochs": 8, "train.batch_size": 4, "train.max_steps": None})
    used = converted(workspace)
    assert {d: label for d, (label, _) in used.items()} == {file_digest(file): colour_of(file) for file in files}
    assert all((split != "train") == is_reserved(digest) for digest, (_, split) in used.items())
    run_stages(workspace)
    assert read_json(workspace.metrics)["accuracy"] == 1
    assert verdict(workspace)["outcome"] == "promoted"
    refusal = command("sightmill", "evaluate", tmp_path / "photos", "-w", workspace.root, check=False)
    assert (refusal.returncode, "No image is left to score" in refusal.stderr) == (2, True)


ALL_IN_VIEW = """() => [...document.querySelectorAll("#tiles img")].every(image => {
  const box = image.getBoundingClientRect();
  return image.naturalWidth && box.top >= 0 && box.bottom <= innerHeight && box.right <= innerWidth && box.height > 50;
})"""


@pytest.mark.slow
def test_several_labels_by_touch_on_a_phone(tmp_path, page):
    write_flat(tmp_path / "photos", 5)
    phone = page.context.browser.new_page(viewport={"width": 390, "height": 740}, has_touch=True, is_mobile=True)
    with browsing(phone, tmp_path / "photos", "-w", tmp_path / "ws", "-S", "data.multi_label=true"):
        phone.wait_for_selector("#tiles", timeout=120_000)
        for name in ("dent", "rust", "crack"):
            settle(phone).tap("#add")
            phone.fill("#typed", name)
            phone.tap("#matches .first")
        phone.tap("#choices button:has-text('crack')")
        phone.locator(".face").first.tap()
        phone.tap("#enlarge")
        phone.tap("#large button")
        count = phone.locator("#tiles img").count()
        assert phone.evaluate(ALL_IN_VIEW)
        phone.tap("#accept")
        settle(phone)
    phone.context.close()
    assert [d.label for d in journal_of(Workspace.at(tmp_path / "ws")).read()] == [("dent", "rust")] * (count - 1)


@pytest.mark.slow
def test_picks_with_no_model_go_through_a_spreadsheet(files, tmp_path):
    arguments = "pick", tmp_path / "photos", "-w", tmp_path / "ws", "-n", 16, "--format", "csv"
    rows = list(csv.DictReader(io.StringIO(command("sightmill", *arguments).stdout)))
    assert [row["reason"] == "random" for row in rows] == [True] * 4 + [False] * 12
    assert {colour_of(row["path"]) for row in rows[4:6]} == set(TWO)
    with (table := tmp_path / "done.csv").open("w") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=";")
        writer.writeheader()
        writer.writerows(row | {"label": colour_of(row["path"])} for row in rows)
    assert "Imported 16 labels" in command("sightmill", "review", "--import", table, "-w", tmp_path / "ws").stdout
    journal = journal_of(workspace := Workspace.at(tmp_path / "ws"))
    assert {d.name for d in journal.read() if d.split} == {row["path"] for row in rows[:4]}
    again = pick(workspace, [], 8)
    assert (again.labelled, len(again.picks)) == (16, 8)
    assert "unsure, could be" in again.picks[-1].reason


@pytest.mark.parametrize(
    "text",
    [
        "path,label\nphotos/red-0.png,red\nphotos/blue-0.png,blue\nphotos/blue-1.png,\n",
        "Labels of May\n\nPath;Label\r\nred-0.png;red\r\n;\r\nblue-0.png;blue\r\n",
        "\ufeffLABEL\tPATH\nred\tred-0.png\nRed \tred-0.png\nblue\tblue-0.png",
    ],
)
def test_import_takes_tables_as_people_save_them(bare, tmp_path, text):
    (table := tmp_path / "done.csv").write_text(text, newline="")
    assert (import_labels(bare, table).new, import_labels(bare, table).unchanged) == (2, 2)
    assert {colour_of(d.name): d.label for d in journal_of(bare).read()} == {"red": "red", "blue": "blue"}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("photos/gone.png,red", "gone.png"),
        ("photos/copy.png,blue", "labelled blue and red"),
        ("cut.png,red", "cut.png"),
    ],
)
def test_import_takes_nothing_from_a_table_with_a_fault(bare, files, tmp_path, row, cause):
    shutil.copy(files[0], tmp_path / "photos/copy.png")
    (tmp_path / "cut.png").write_text("no image")
    (table := tmp_path / "done.csv").write_text(f"path,label\nphotos/red-0.png,red\nphotos/blue-0.png,blue\n{row}\n")
    with pytest.raises(InputError, match=f"{cause}.*Nothing was imported"):
        import_labels(bare, table)
    assert journal_of(bare).read() == []


def test_import_refuses_the_models_own_guesses(bare, files, tmp_path):
    answer = {"label": "red", "confidence": 0.5}
    journal_of(bare).add_picks(1, [Pick(files[0].as_uri(), file_digest(files[0]), "unsure", [], answer)])
    (table := tmp_path / "todo.csv").write_text(f"path,label,confidence,reason\n{files[0]},red,0.5,unsure\n")
    with pytest.raises(InputError, match="the model's own guesses"):
        import_labels(bare, table)
    table.write_text(f"path,label,reason\n{files[0]},red,unsure\n")
    assert import_labels(bare, table).new_classes == ["red"]


@pytest.mark.slow
def test_an_imports_encoding_is_for_that_table_alone(bare, files, tmp_path):
    for number, (encoding, named) in enumerate([("cp1252", "cp1252"), ("utf-8", "null"), ("utf-8-sig", "cp1252")]):
        (table := tmp_path / "done.csv").write_text(f"path,label\n{files[number]},M\xf6hre\n", encoding)
        command("sightmill", "review", "--import", table, "-S", f"data.encoding={named}", cwd=bare.root)
    assert [decision.label for decision in journal_of(bare).read()] == ["M\xf6hre"] * 3
    assert params_file.load(bare.params).data.encoding is None


def test_random_images_get_no_suggestion_and_a_run_says_when_it_needs_more(bare):
    items = (tab := Tab(bare)).all()
    assert all((item["top"] == []) == is_reserved(item["digest"]) for item in items)
    for item in items:
        if not is_reserved(item["digest"]):
            tab.decide(item, colour_of(item["name"]))
    with pytest.raises(InputError, match="Go on labelling in `sightmill review`"):
        converted(bare)


@pytest.mark.slow
def test_two_people_are_dealt_different_screens(bare):
    def screen(tab):
        shown = tab.client.post("/screen", json={"turn": 0, "count": 12, "passed": []}).json()
        return time.sleep(0.2) or screen(tab) if shown["is_coming"] else {t["item"]["digest"] for t in shown["tiles"]}

    ana = (own := Tab(bare)).colleague("Ana")
    with closing(own.grid):
        first, second = screen(own), screen(ana)
        assert first and second and first.isdisjoint(second)
        assert first.isdisjoint(item["digest"] for item in ana.all())


def test_pool_looks_past_reserved_images_and_forgets_those_that_have_gone(bare):
    pool, shown = Pool(desk := Desk(bare, [])), []
    while pool.grow(3) or pool.labelling().waiting:
        shown += (waiting := pool.labelling().waiting)
        desk.decide([Choice(desk.item(digest), "red") for digest in waiting])
    assert set(shown) == {digest for digest in desk.waiting.digests(()) if not is_reserved(digest)}
    desk.waiting.found[gone := pool.labelling().to_draw[0]].unlink()
    with pytest.raises(InputError, match="has gone"):
        desk.thumbnail(gone)
    assert gone not in pool.labelling().to_draw


def test_a_step_is_saved_whole_or_not_at_all(bare):
    items, journal = (tab := Tab(bare)).all(), journal_of(bare)
    tab.decide(items[0], "red")
    before = journal.file.read_bytes()
    tab.client.post("/decide", json={"choices": [{"item": item, "label": "red"} for item in items[1:9]]})
    whole = journal.file.read_bytes()
    for end in range(len(before), len(whole) - 1, 37):
        journal.file.write_bytes(whole[:end])
        assert len(journal_of(bare).read()) == len(journal.read()) == 1
    tab.decide(items[9], "blue")
    assert [decision.label for decision in journal.read()] == ["red", "blue"]
    journal.file.write_bytes(whole)
    assert len(journal.standing([])) == 9


def test_folders_that_may_be_labels_are_not_passed_over(tmp_path):
    write_classes(tmp_path / "images", 3)
    with pytest.raises(InputError, match=r"has a label already.*data\.unlabelled=true"):
        workspace_for(tmp_path / "ws", [tmp_path / "images"], {})
    write_image(tmp_path / "images/loose.png", COLOURS["red"])
    workspace_for(tmp_path / "ws", [tmp_path / "images"], {})
    assert not params_file.load((workspace := Workspace.at(tmp_path / "ws")).params).data.unlabelled
    assert [item["name"] for item in Tab(workspace).all()] == [str(tmp_path / "images/loose.png")]
    assert list(dict(Tab(workspace).client.get("/classes").json())) == sorted(COLOURS)
