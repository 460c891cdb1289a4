"""The page as a person meets it."""

import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect
from reviewing import browsing, label, new_image, settle
from support import COLOURS, run_stages, write_image

from sightmill.artifacts import Training
from sightmill.core import ports
from sightmill.workspace.source import journal_of

# The controls that are too small to tap, and the text whose contrast with white is under 4.5.
HARD_TO_USE = """() => {
  const shown = [...document.querySelectorAll("body *")].filter(e => e.checkVisibility() && !e.closest(":disabled"));
  const small = shown.filter(e => e.matches("button, a") && Math.min(e.offsetWidth, e.offsetHeight) < 44);
  const linear = part => ((part / 255 + 0.055) / 1.055) ** 2.4;
  const colour = e => getComputedStyle(e).color.match(/\\d+/g).map(linear);
  const light = e => [0.21, 0.72, 0.07].reduce((sum, share, n) => sum + share * colour(e)[n], 0.05);
  const faint = shown.filter(e => e.matches("small, b, p, #count") && 1.05 / light(e) < 4.5);
  const wide = document.documentElement.scrollWidth > innerWidth ? ["too wide"] : [];
  return [...small, ...faint].map(e => e.outerHTML).concat(wide);
}"""

# The second comes after the next image would have been shown. The page's own clock keeps the time.
DOUBLE_TAP = """async () => {
  const tap = () => document.getElementById("leave").dispatchEvent(new MouseEvent("click", {detail: 1, bubbles: true}));
  tap();
  await new Promise(resolve => setTimeout(() => resolve(tap()), 300));
}"""


@pytest.fixture
def files(workspace, images, tmp_path):
    write_image(images / "Granny-Smith/0.png", COLOURS["green"])
    run_stages(workspace, last="ingest")
    return [new_image(tmp_path, f"{number}.png") for number in range(4)]


def labels(workspace):
    return [decision.label for decision in journal_of(workspace).standing([]).values()]


def test_counts_double_clicks_search_and_changing_an_earlier_decision(workspace, files, page):
    (files[0].parent / "cut.png").write_text("no image")
    with browsing(page, files[0].parent, "-w", workspace.root):
        expect(page.locator("#count")).to_have_text("0 decided, 5 left")
        page.click("#choices button:has-text('red')")
        settle(page).keyboard.type("cgranny smith\n")
        settle(page).evaluate(DOUBLE_TAP)
        settle(page).reload()
        expect(settle(page).locator("#count")).to_have_text("3 decided, 1 left")
        assert labels(workspace) == ["red", "Granny-Smith", None]

        page.keyboard.press("s")
        for words in ("images that were named", "You skipped 1", "cannot be read: cut.png", "sightmill run"):
            expect(settle(page).locator("#frame")).to_contain_text(words)
        page.click("text=Show the skipped images")
        expect(settle(page).locator("#name")).to_have_attribute("title", str(files[3]))

        page.click("#decided")
        expect(settle(page).locator("#earlier b")).to_have_text(["Left out", "Granny-Smith", "red"])
        page.click("#choices button:has-text('Left out')")
        settle(page).click("#earlier .face")
        settle(page).keyboard.type("cblue\n")
        expect(settle(page).locator("#reason")).to_contain_text("Nothing is decided here")
        assert labels(workspace) == ["red", "Granny-Smith", "blue"]


def test_a_lost_reply_and_a_restart_need_only_the_same_key_again(workspace, files, page):
    def lose(route):
        route.fetch()
        route.abort()

    arguments, port = (files[0].parent, "-w", workspace.root), ports.free()
    with browsing(page, *arguments, port=port):
        page.wait_for_selector("#choices button")
        page.route("**/decide", lose, times=1)
        page.keyboard.press("1")
        expect(settle(page).locator("#status")).to_contain_text("did not answer")
        page.keyboard.press("1")
        expect(settle(page).locator("#status")).to_have_text("The last image was saved as blue.")
        page.wait_for_selector("#choices button")
    page.keyboard.press("4")
    expect(settle(page).locator("#status")).to_contain_text("Then repeat that")
    with browsing(page, *arguments, port=port, opens=False):
        page.keyboard.press("4")
        expect(settle(page).locator("#name")).to_have_attribute("title", str(files[2]))
    assert [decision.label for decision in journal_of(workspace).read()] == ["blue", "red"]


def test_only_real_doubts_are_suspects_and_they_outlast_a_run(registered, page):
    training = Training.read(registered.training)
    suspects = [replace(suspect, margin=-0.5 if n < 2 else 0.1) for n, suspect in enumerate(training.suspects)]
    replace(training, suspects=suspects).write(registered.training)
    with browsing(page, "-w", registered.root):
        expect(page.locator("#frame")).to_contain_text("Suspects has 2 more")
        shutil.rmtree(registered.training)
        page.click("#suspects")
        for left in (2, 1):
            expect(settle(page).locator("#count")).to_contain_text(f"{left} left")
            page.keyboard.press("Enter")
        expect(settle(page).locator("#frame")).to_contain_text("To train with your decisions: sightmill run")


def test_it_fits_a_phone_either_way_up(workspace, files, page):
    label(workspace, files[3], "red")
    with browsing(page, files[0].parent, "-w", workspace.root):
        for width, height in ((740, 330), (360, 640)):
            page.set_viewport_size({"width": width, "height": height})
            for tab, picture in (("#decided", "#earlier img"), ("#new", "#frame img")):
                settle(page).click(tab)
                assert settle(page).locator(picture).bounding_box()["height"] > 90
                assert page.evaluate(HARD_TO_USE) == []
            assert page.locator("#frame img").bounding_box()["height"] > 170
