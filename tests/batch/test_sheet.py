"""The sheet that `predict --append` keeps, as people and crashes leave it."""

import csv
import os

import pytest

from sightmill.batch import sheet
from sightmill.core import InputError, storage
from sightmill.data.files.trees import File

COLUMNS = ["path", "label", "confidence", "error", sheet.FINGERPRINT]


@pytest.fixture
def photos(tmp_path):
    files = [tmp_path / name for name in ("a.jpg", 'b, "c".jpg', "é;\n.jpg")]
    for file in files:
        file.write_text(file.name)
    return files


def fill(path, photos):
    """Returns the photos that it lacked."""
    with sheet.opened(path) as table:
        if lacking := [photo for photo in photos if table.lacks(File(str(photo)))]:
            table.widen(COLUMNS)
        for photo in lacking:
            table.add(
                {
                    "path": str(photo),
                    "label": "=x",
                    "confidence": 0.5,
                    "fingerprint": sheet.fingerprint(File(str(photo))),
                }
            )
    return lacking


def rows(path, **dialect):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, **dialect))


def test_unchanged_photos_are_not_opened_and_a_name_used_again_is_a_new_photo(tmp_path, photos, monkeypatch):
    assert fill(path := tmp_path / "s.csv", photos) == photos
    (tmp_path / "link").symlink_to(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(storage, "file_digest", pytest.fail)
        assert fill(path, [tmp_path / "link" / photo.name for photo in photos]) == []
    os.utime(photos[0], (1, 1))
    photos[1].write_text("another")
    assert fill(path, photos) == [photos[1]]
    assert [row[1] for row in rows(path)] == ["label", *["'=x"] * 4]


def test_a_sheet_cut_at_any_byte_ends_with_one_whole_row_a_photo(tmp_path, photos):
    fill(path := tmp_path / "s.csv", photos)
    whole = path.read_bytes()
    for end in range(whole.index(b"\n"), len(whole)):
        path.write_bytes(whole[:end])
        fill(path, photos)
        assert rows(path) == list(csv.reader(whole.decode().splitlines(keepends=True))), end


def test_a_sheet_saved_by_a_spreadsheet_keeps_its_form_and_its_notes(tmp_path, photos):
    saved = f"\ufeffDay shift;;\r\nNote;Path;Confidence\r\n;;\r\nlooked at;{photos[0]};0,5\r\nall fine;;"
    (path := tmp_path / "s.csv").write_bytes(saved.encode())
    assert fill(path, photos[:2]) == [photos[1]]
    assert fill(path, photos[:2]) == []
    found = rows(path, delimiter=";")
    assert found[1] == ["Note", "Path", "Confidence", "label", "error", "fingerprint"]
    assert found[3:5] == [["looked at", str(photos[0]), "0,5"], ["all fine", "", ""]]
    assert found[5][:3] == ["", str(photos[1]), "0,5"]
    assert path.read_bytes().startswith("\ufeffDay shift;;\r\n".encode())


@pytest.mark.parametrize(("content", "cause"), [(b"path,label\na.jpg,x\n", "not a sheet"), (b"\xff\xfep", "UTF-8")])
def test_another_file_is_refused_and_left_as_it_is(tmp_path, photos, content, cause):
    (path := tmp_path / "s.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        fill(path, photos)
    assert path.read_bytes() == content


def test_one_job_at_a_time(tmp_path, photos):
    with sheet.opened(tmp_path / "s.csv"), pytest.raises(InputError, match="Another job"):
        fill(tmp_path / "s.csv", photos)
