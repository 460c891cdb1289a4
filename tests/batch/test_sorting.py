from sightmill.batch import sorting
from sightmill.data.files import trees


def photo(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(content)
    return path


def contents(top):
    return {str(file.relative_to(top)): file.read_text() for file in trees.walk(top)}


def test_namesakes_are_all_kept_and_a_repeat_changes_nothing_that_a_person_did(tmp_path):
    photos, top = [photo(tmp_path / day / "1.jpg", day) for day in "abc"], tmp_path / "sorted"

    def sort():
        with sorting.opened(top) as sorter:
            for file, needs_review in zip(photos, (False, False, True), strict=True):
                sorter.add(file, "bolt", needs_review)
        return sorter.copied, sorter.in_place, sorter.elsewhere

    assert sort() == (3, 0, 0)
    assert contents(top) == {"bolt/1.jpg": "a", "bolt/1 (2).jpg": "b", "_review/bolt/1.jpg": "c"}
    (top / "_review/bolt").rename(top / "nut")
    assert sort() == (0, 2, 1)
    (top / "bolt/1.jpg").write_text("edited")
    assert photos[0].read_text() == "a"


def test_any_class_name_is_one_visible_folder_of_its_own(tmp_path):
    names, file = ("..", "a/b", "a%2Fb", "_review", ".x", "#recycle", "é" * 200), photo(tmp_path / "1.jpg", "a")
    with sorting.opened(top := tmp_path / "sorted") as sorter:
        sorter.add(file, names, False)
        sorter.add(photo(tmp_path / "2.jpg", "b"), (), False)
    assert [name.count("/") for name in contents(top)] == [1] * (len(names) + 1)
    assert not (top / "_review").exists()
    assert contents(top)["_none/2.jpg"] == "b"
