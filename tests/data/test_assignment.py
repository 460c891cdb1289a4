import hashlib
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sightmill.artifacts import Example
from sightmill.core.params.schema import SplitParams
from sightmill.data.audit import checks
from sightmill.data.splits import assignment, ledger

SHARES = SplitParams(val=0.1, test=0.2)


def digest(picture):
    return hashlib.sha256(str(picture).encode()).hexdigest()


def entry(picture, label="a", split=None, group=None, path=None):
    return Example(path or f"{label}/{picture}", digest(picture), label, split, group)


def assign(entries, near=(), known=None, alike=()):
    near, alike = [(digest(a), digest(b)) for a, b in near], [list(map(digest, shots)) for shots in alike]
    return assignment.assign(entries, near, known or {}, SHARES, alike)


def by_path(result):
    return {entry.path: entry.split for entry in result.placed}


def sizes(result, label="a"):
    counts = Counter(entry.split for entry in result.placed if entry.label == label)
    return counts["train"], counts["val"], counts["test"]


@pytest.mark.parametrize(("count", "expected"), [(1, (1, 0, 0)), (2, (1, 0, 1)), (3, (1, 1, 1)), (10, (7, 1, 2))])
def test_small_class_beside_a_large_one_fills_what_it_can(count, expected):
    result = assign([entry(n) for n in range(count)] + [entry(f"b{n}", "b") for n in range(500)])
    assert sizes(result) == expected
    assert sizes(result, "b") == (350, 50, 100)


def test_shares_hold_as_images_arrive_one_by_one():
    known = {}
    for count in range(1, 101):
        result = assign([entry(n) for n in range(count)], known=known)
        known = result.ledger
    assert sizes(result) == (70, 10, 20)


def test_given_splits_are_kept_and_validation_comes_from_training():
    entries = [entry(n, split="train" if n < 50 else "test") for n in range(80)]
    result = assign(entries)
    assert sizes(result) == (45, 5, 30)
    assert [entry.split == "test" for entry in result.placed] == [entry.split == "test" for entry in entries]


def test_user_can_move_an_image_between_splits():
    entries = [entry(n, split="train" if n < 20 else "test") for n in range(30)]
    moved = [replace(entries[0], split="test"), *entries[1:-1], replace(entries[-1], split="train")]
    after = by_path(assign(moved, known=assign(entries).ledger))
    assert after["a/0"] == "test"
    assert after["a/29"] != "test"


def test_largest_group_is_trained_on():
    groups = ["large"] * 100 + ["small"] * 5 + ["other"] * 5
    assert sizes(assign([entry(n, group=group) for n, group in enumerate(groups)])) == (100, 5, 5)


def test_groups_that_span_classes_fill_every_split_for_each():
    result = assign([entry(f"{c}{p}{n}", c, group=str(p)) for p in range(10) for c in "ab" for n in range(3)])
    assert sizes(result) == sizes(result, "b") == (21, 3, 6)


def test_new_image_joins_its_relatives_and_a_bridge_is_left_out():
    known = {digest("old"): "train", digest("held"): "test"}
    entries = [
        entry("old"),
        entry("held", group="p"),
        entry("mate", group="p"),
        entry("copy"),
        entry("bridge", group="p"),
    ]
    result = assign(entries, [("mate", "copy"), ("bridge", "old")], known)
    assert by_path(result) == {"a/old": "train", "a/held": "test", "a/mate": "test", "a/copy": "test"}
    assert [(file.path, file.reason) for file in result.left_out] == [("a/bridge", assignment.BRIDGE)]
    assert digest("bridge") not in result.ledger


def patients(count=200, each=5, **fields):
    return [entry(f"{p}-{n}", "ab"[p % 2], group=f"p{p}", **fields) for p in range(count) for n in range(each)]


def without_groups(entries):
    return assign([replace(e, group=None) for e in entries]).ledger


def splits_of_groups(result):
    groups = {}
    for placed in result.placed:
        groups.setdefault(placed.group, set()).add(placed.split)
    return groups


def test_groups_named_later_are_split_again_with_the_least_seen_in_test():
    entries = patients()
    result = assign(entries, known=(known := without_groups(entries)))
    assert sizes(result) == sizes(result, "b") == (350, 50, 100)
    assert all(len(splits) == 1 for splits in splits_of_groups(result).values())
    changed = {(e.path, known[e.digest], e.split, e.group) for e in result.placed if e.split != known[e.digest]}
    assert {(move.path, move.before, move.split, move.group) for move in result.moved} == changed
    # Splitting afresh would move about 460.
    assert len(changed) < 340
    unseen = Counter(e.group for e in entries if known[e.digest] == "test")
    for label in "ab":
        tested = {e.group for e in result.placed if e.label == label and e.split == "test"}
        others = {e.group for e in entries if e.label == label} - tested
        assert min(unseen[group] for group in tested) >= max(unseen[group] for group in others)
    again = assign(entries, known=known | result.ledger)
    assert (again.placed, again.moved) == (result.placed, [])


def test_new_groups_make_up_the_test_split_before_groups_that_were_learned_from():
    known = without_groups(patients(160))
    result = assign(patients(200), known=known)
    assert sizes(result) == (350, 50, 100)
    assert sum(e.split == "test" and e.digest not in known for e in result.placed) >= 100


@pytest.mark.parametrize(("count", "expected"), [(2, (100, 0, 0)), (4, (100, 0, 100)), (6, (100, 100, 100))])
def test_a_few_large_groups_named_later_fill_what_they_can(count, expected):
    entries = patients(count, 100)
    assert sizes(assign(entries, known=without_groups(entries))) == expected


def test_groups_named_later_leave_picked_images_in_training_and_other_images_where_they_are():
    loose = [entry(n) for n in range(100)]
    picks = [replace(entry(f"pick{p}", "ab"[p % 2], group=f"p{p}"), picked=True) for p in range(100)]
    entries = patients() + loose + picks
    result = assign(entries, known=(known := without_groups(entries)))
    assert result.left_out == []
    assert all(splits_of_groups(result)[f"p{p}"] == {"train"} for p in range(100))
    assert all(result.ledger[e.digest] == known[e.digest] for e in loose)
    assert sizes(result, "b")[2] == pytest.approx(110, abs=3)


def test_groups_named_later_make_validation_again_and_leave_the_users_test_split_alone():
    tests = [entry(f"t{p}", "ab"[p % 2], "test", f"p{p}") for p in range(20)]
    entries = patients(split="train") + tests
    result = assign(entries, known=without_groups(entries))
    assert sizes(result) == (450, 50, 10)
    assert [e for e in result.placed if e.split == "test"] == tests
    assert all("val" not in splits_of_groups(result)[e.group] for e in tests)


def test_duplicates_found_late_move_only_the_held_out_one():
    known = assign(entries := [entry(n) for n in range(100)]).ledger
    learned, held = (next(n for n in range(100) if known[digest(n)] == split) for split in ("train", "test"))
    moved = assign(entries, [(learned, held)], known).moved
    assert [(move.path, move.split) for move in moved] == [(f"a/{held}", "train")]


def test_duplicates_found_late_do_not_move_a_large_group():
    known = assign(entries := patients(20, 50)).ledger
    learned, held = (next(e.path for e in entries if known[e.digest] == split) for split in ("train", "test"))
    result = assign(entries, [(learned[2:], held[2:])], known)
    assert result.moved == []
    assert [(file.path, file.reason) for file in result.left_out] == [(held, assignment.BRIDGE)]


def test_look_alikes_share_a_split_and_steer_only_new_images():
    entries, clips = [entry(n) for n in range(100)], [range(n, n + 5) for n in range(0, 100, 5)]
    result = assign(entries, alike=clips)
    assert sizes(result) == (70, 10, 20)
    assert all(len({result.ledger[digest(n)] for n in clip}) == 1 for clip in clips)
    known = assign(entries).ledger
    assert assign(entries, known=known, alike=clips).ledger == known


@pytest.mark.parametrize(
    ("others", "split"), [(["test"], "test"), (["test", "train"], "train"), (["val", "test"], "val")]
)
def test_new_look_alike_goes_to_the_earliest_split_of_its_like(others, split):
    known = {digest(name): name for name in ("train", "val", "test")}
    result = assign([*map(entry, known.values()), entry("new")], known=known, alike=[[*others, "new"]])
    assert result.ledger == known | {digest("new"): split}


def test_look_alikes_never_enter_the_users_test_split_from_train_nor_empty_a_split():
    entries = [entry(n, split="train" if n < 4 else "test") for n in range(20)]
    assert sizes(assign(entries, alike=[[0, 1, 4], [2, 3, 5]])) == (3, 1, 16)


def test_look_alikes_do_not_chain_groups_together():
    chain = [[f"{p}-0", f"{p + 2}-1"] for p in range(198)]
    assert sizes(assign(patients(), alike=chain)) == pytest.approx((350, 50, 100), abs=10)


def test_file_with_two_labels_is_left_out_except_from_a_given_test_split():
    assert by_path(assign([entry(1, "a"), entry(1, "b"), entry(2)])) == {"a/2": "train"}
    assert by_path(assign([entry(1, "a", "train"), entry(1, "b", "test")])) == {"b/1": "test"}


def test_relatives_of_given_test_images_stay_in_train_and_are_leaks():
    train = [entry(n, split="train", group=str(n)) for n in range(3)]
    test = [entry(0, split="test", path="exact"), entry("near", split="test"), entry("mate", split="test", group="2")]
    result = assign([*train, *test, entry("fresh", split="test")], [(1, "near")])
    assert sizes(result) == (3, 0, 4)
    found = checks.leaks(result.placed, {digest(1): "picture", digest("near"): "picture"})
    assert {(leak.kind, leak.path, leak.other) for leak in found} == {
        ("exact", "exact", "a/0"),
        ("near", "a/near", "a/1"),
        ("group", "a/mate", "a/2"),
    }


def test_ledger_only_grows_and_its_last_word_counts(tmp_path):
    path = tmp_path / "ledger.csv"
    ledger.extend(path, {"b": "test", "a": "train"})
    ledger.extend(path, {"a": "val", "b": "test"})
    assert path.read_text() == "digest,split\na,train\nb,test\na,val\n"
    assert ledger.read(path) == {"a": "val", "b": "test"}


_pictures = st.integers(0, 60)
_labels = st.sampled_from("abc")
_groups = st.one_of(st.none(), st.none(), st.sampled_from("pqrstuvw"))
_files = st.lists(st.tuples(_pictures, _labels, _groups), min_size=8, max_size=25, unique_by=lambda file: file[0])
_edits = st.one_of(
    st.tuples(st.just("add"), _files),
    st.tuples(st.sampled_from(["rename", "relabel", "reorder", "remove"]), st.randoms(use_true_random=False)),
)


def _edited(entries, kind, how, split):
    if kind == "add":
        return entries + [entry(p, c, split, g, f"{len(entries)}-{p}") for p, c, g in how]
    if kind == "reorder":
        return how.sample(entries, len(entries))
    chosen = set(how.sample(entries, len(entries) // 3))
    if kind == "remove":
        return [e for e in entries if e not in chosen]
    if kind == "relabel":
        return [replace(e, label=how.choice("abc")) if e in chosen else e for e in entries]
    # A new name may put a file in another group.
    return [
        replace(e, path=f"renamed-{e.path}", group=how.choice([e.group, "p"])) if e in chosen else e for e in entries
    ]


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    _files,
    st.lists(_edits, min_size=1, max_size=5),
    st.lists(st.tuples(_pictures, _pictures), max_size=12),
    st.booleans(),
)
def test_no_edit_lets_relatives_straddle_or_moves_an_image_that_has_none(files, edits, near, has_test_folder):
    split = "train" if has_test_folder else None
    tests = [entry(f"t{n}", "a", "test") for n in range(2 * has_test_folder)]
    entries, known, alike = [], {}, [range(n, n + 3) for n in range(0, 30, 3)]
    for kind, how in [("add", files), *edits]:
        entries = _edited(entries, kind, how, split)
        result, before = assign(entries + tests, near, known, alike), known
        known = known | result.ledger
        again = assign(entries + tests, near, known, alike)
        assert again.moved == []
        assert set(again.placed) >= set(result.placed)
        tied = {e.digest for e in entries if e.group} | {digest(picture) for pair in near for picture in pair}
        moved = [e for e in result.placed if before.get(e.digest, e.split) != e.split]
        assert [e.path for e in moved] == [move.path for move in result.moved]
        assert tied.issuperset(e.digest for e in moved)
        assert len(result.placed) + len(result.left_out) == len(entries + tests)
        now, groups = {e.digest: e.split for e in result.placed}, {}
        for placed in result.placed:
            assert placed.group is None or groups.setdefault(placed.group, placed.split) == placed.split
        assert all(now[digest(a)] == now[digest(b)] for a, b in near if digest(a) in now and digest(b) in now)


@settings(derandomize=True, deadline=None, max_examples=50, database=None)
@given(_files, st.randoms(use_true_random=False))
def test_first_splits_depend_on_neither_names_nor_order(files, random):
    entries = [entry(picture, label, group=group) for picture, label, group in files]
    shuffled = [replace(e, path=str(n)) for n, e in enumerate(random.sample(entries, len(entries)))]
    assert assign(entries).ledger == assign(shuffled).ledger
