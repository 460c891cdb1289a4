import shutil

from support import COLOURS, write_image

from sightmill.api import audit


def test_every_label_of_a_conflict_is_shown_and_no_absent_file_is_named(images, tmp_path):
    first = write_image(images / "blue/copy0.png", COLOURS["red"])
    for name in (*(f"blue/copy{number}.png" for number in range(1, 7)), "red/last.png"):
        shutil.copy(first, images / name)
    for number in range(505):
        (images / f"green/{number}.txt.png").write_text(str(number))
    audit.check(images, None, {"data.max_skipped": 1}, report := tmp_path / "audit.html")
    conflicts = report.read_text().rpartition("Give each one label")[2].partition("<h2")[0]
    assert "red/last.png" in conflicts
    assert "<code>--json</code> lists them all" in report.read_text()
    assert "data.json" not in report.read_text()
