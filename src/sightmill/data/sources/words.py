"""What a name says about a folder, a table or a column.

A known word settles a question that the layout leaves open. An unknown one settles nothing, and so leads to a refusal.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache

SUBJECTS = "patient|subject|participant|person|lesion|specimen|case|animal|plant|video|vid|clip|session"
IMAGES = {"image", "images", "img", "imgs", "jpegimages", "files", "data", "dataset"}
LABELS = {"label", "labels", "annotation", "annotations", "classes", "gt", "truth", "groundtruth", "imagelabels"}
OF_A_MODEL = {"pred", "preds", "predict", "prediction", "predictions", "inference", "result", "results", "submission"}
_WRAPPERS = IMAGES | {"photos", "pictures"}
_FOLDS = {"fold", "kfold", "cv", "split"}
_LOTS = {"batch", "shard", "chunk", "vol", "volume", "disk", "download", "archive", "upload", "export", "task", "job"}
_OCCASIONS = {"day", "week", "camera", "cam", "site", "run", "folder", "study", *SUBJECTS.split("|")}
_ASIDE = OF_A_MODEL | {"samples", "examples", "demo", "inbox", "todo", "backup", "docs", "assets", "figures", "deleted"}
_SPLITS = {
    "train": "train training trainval treino treinamento entrenamiento entraînement apprentissage addestramento "
    "trening eğitim latih обучение 训练 訓練 学習 훈련 학습",
    "val": "val valid validation dev validação validación validazione validierung validatie walidacja doğrulama "
    "validasi валидация 验证 驗證 検証 검증",
    "test": "test testing eval evaluation holdout heldout teste prueba pruebas uji тест 测试 測試 テスト 評価 테스트",
}
_AFTER_A_SPLIT = re.compile(r"(set|data|dataset|s?daten|images|imgs|photos|list|集|用)$")
# A date, or the time and number with which Google Drive ends each zip of a large download.
_STAMP = re.compile(r"^(19|20)\d\d([\W_]?\d\d){0,2}$|-\d{8}T\d{6}Z(-\d+)+$")
_UNLABELLED = re.compile(
    r"(un|non?|not|notyet|without)(labell?(ed|s)?|annotated)|unsorted|to(be)?(label|labell?ed|sort|sorted|predict)"
)


@lru_cache(maxsize=4096)
def of(name: str) -> tuple[str, ...]:
    """In lower case and without accents."""
    spaced = unicodedata.normalize("NFKD", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    return tuple(re.findall(r"[^\W\d_]+", "".join(c for c in spaced if not unicodedata.combining(c))))


_SPLIT_OF = {word: split for split, names in _SPLITS.items() for word in of(names)}


def _split_word(word: str) -> str | None:
    return _SPLIT_OF.get(_AFTER_A_SPLIT.sub("", word))


def split_in(name: str) -> str | None:
    """As in train, seg_test, TestSet, train_val or val_annotations.txt."""
    found = set(map(_split_word, of(name))) - {None}
    return (found if len(found) < 2 else found - {"val"}).pop() if found and not found >= {"train", "test"} else None


def is_short_for_a_split(name: str) -> bool:
    """Such as tr or tst."""
    letters = ".*".join(map(re.escape, name.lower()))
    return 1 < len(name) < 6 and any(re.match(letters, word) for word in ("train", "test", "validation"))


def beside_split(name: str) -> tuple[str, ...]:
    """Its other words, such as the tube of "test tube"."""
    return tuple(word for word in of(name) if not _split_word(word) and word not in _WRAPPERS and word != "set")


def splits_of(names: Iterable[str], given: Mapping[str, str]) -> dict[str, str]:
    """The split of each name that has one. `given` is data.split_names."""
    found = {name: split for name in names if (split := given.get(name) or split_in(name)) and split != "none"}
    evals = [name for name in found if name not in given and "eval" in name.lower()]
    if "val" not in found.values() and any(split == "test" for name, split in found.items() if name not in evals):
        found |= dict.fromkeys(evals, "val")
    return found


def is_unlabelled(name: str, beside: Iterable[str] = ()) -> bool:
    """Beside a class such as crooked_label, no_label is a class too."""
    if not _UNLABELLED.fullmatch("".join(beside_split(name))):
        return False
    return "label" not in of(name) or all(is_unlabelled(other) for other in beside if "label" in of(other))


def is_wrapper(name: str) -> bool:
    return "".join(of(name)) in _WRAPPERS


def is_fold(name: str) -> bool:
    return not _FOLDS.isdisjoint(_numbered(name))


def is_storage(name: str) -> bool:
    """It says where, when or of whom the images were taken or kept, and nothing of what they show."""
    words = _numbered(name)
    is_lot = not (_FOLDS | _LOTS | _OCCASIONS | _WRAPPERS).isdisjoint(words[-1:])
    return is_lot or is_wrapper(name) or bool(_STAMP.search(name)) or (len(words) > 1 and words[-1] == "part")


def is_part(name: str) -> bool:
    return _numbered(name) == ["part"]


def is_aside(name: str) -> bool:
    """Such as docs, or what a file server keeps in a shared folder."""
    return not _ASIDE.isdisjoint(of(name)[-1:]) or bool(re.match(r"[#@$~_]+[^\W\d]", name))


def are_numbered(names: Collection[str]) -> bool:
    return all(re.search(r"\d", name) for name in names) and len(set(map(of, names))) == 1


def _numbered(name: str) -> list[str]:
    """Its words, if a number or a letter counts it off, as in images_part_1, fold-A or part 1 of 3."""
    is_counted = re.search(r"\d|[\W_][^\W\d_]$", name)
    return [word for word in of(name) if len(word) > 1 and word != "of"] if is_counted else []
