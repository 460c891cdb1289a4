"""Read and edit params.yaml, and explain what is wrong with it."""

import difflib
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from datetime import date
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from sightmill.core import InputError, addresses, progress, storage
from sightmill.core.params.schema import Params

# Params by dotted name, as in `-S train.epochs=5`.
Settings = dict[str, Any]
# Retired params, which the params.yaml of an earlier version's git tag still has, and what to do instead.
_REPLACED = {"export.tflite": "For TensorFlow Lite, use `sightmill export OUT --format tflite`."}
_NOT_TEXT = (int, float, date)


def defaults() -> Settings:
    return Params().flat()


def read(path: Path) -> Settings:
    """What the file sets, unchecked."""
    return {key: value for key, value in _read_all(path).items() if key not in _REPLACED}


def _read_all(path: Path) -> Settings:
    try:
        text = path.read_text(encoding="utf-8")
        document = deepcopy(_parsed(text))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or " ".join(str(error).split())
        raise InputError(f"{path} is not valid YAML{where}: {problem}. Correct it and run again.") from None
    if not isinstance(document, dict):
        raise InputError(f"{path} holds no sections such as `train:`. {way_back(path)}")
    for section, values in document.items():
        if "." in str(section) and not isinstance(values, dict):
            # DVC would not see a change to such a line.
            outer, _, inner = str(section).partition(".")
            raise InputError(f"{path} has `{section}:` as one key. Write `{inner}:` indented under `{outer}:`.")
    return {
        key: _as_typed(value, flatten(_parsed(text, "base"))[key]) if _is_misread(key, value) else value
        for key, value in flatten(document).items()
    }


@lru_cache(maxsize=8)
def _parsed(text: str, kind: str = "safe") -> Any:
    """A command reads the file many times, and parsing it takes 25 ms."""
    return YAML(typ=kind).load(text)


def flatten(document: Mapping[str, Any]) -> Settings:
    settings: Settings = {}
    for section, values in document.items():
        if isinstance(values, dict):
            settings |= {f"{section}.{name}": value for name, value in values.items()}
        elif values is not None or section not in Params.model_fields:
            settings[str(section)] = values
    return settings


def parse_overrides(pairs: Iterable[str]) -> Settings:
    settings: Settings = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals:
            raise InputError(f"-S {pair} has no value. Write it as key=value, such as -S train.epochs=5.")
        try:
            value = YAML(typ="safe").load(text)
        except YAMLError:
            value = text
        settings[key.strip()] = _as_typed(value, _parsed(text, "base")) if _is_misread(key.strip(), value) else value
    return settings


def check(settings: Mapping[str, Any]) -> Params:
    """Params from `settings`, with defaults for the rest."""
    sections: dict[str, dict[str, Any]] = {}
    for key, value in settings.items():
        section, _, name = key.partition(".")
        if name not in _fields(section):
            raise InputError(_unknown(key, list(defaults())))
        if section == "data":
            addresses.require_no_secret(value)
        sections.setdefault(section, {})[name] = value
    try:
        return Params.model_validate(sections)
    except ValidationError as errors:
        error = errors.errors()[0]
        if len(error["loc"]) < 2:
            raise InputError(f"{error['msg'].removeprefix('Value error, ')}.") from None
        section, name = map(str, error["loc"][:2])
        raise InputError(_out_of_range(section, name, sections[section].get(name))) from None


def check_part(settings: Mapping[str, Any], prefix: str) -> Params:
    """Only the keys that begin so, whatever is wrong with the others."""
    return check({key: value for key, value in settings.items() if key.startswith(prefix)})


def load(path: Path) -> Params:
    return check(read(path))


def load_part(path: Path, prefix: str) -> Params:
    return check_part(read(path), prefix)


def write(path: Path, changes: Mapping[str, Any]) -> None:
    """Set params in the file, keeping its comments."""
    document, present = _editable(path.read_text(encoding="utf-8")), read(path)
    for key, value in changes.items():
        section, _, name = key.partition(".")
        if document.get(section) is None:
            document[section] = CommentedMap()
        if name not in document[section] and (comment := _comment_on(section, name)):
            document[section].fa.set_block_style()
            document[section].yaml_set_comment_before_after_key(name, comment, indent=2)
        # An equal value keeps the way in which it is written.
        if repr(present.get(key, ...)) != repr(value):
            document[section][name] = _on_one_line(value)
    _save(path, _as_text(document))


def _on_one_line(value: Any) -> Any:
    """Items on lines of their own would come after the next param's comment."""

    def quoted(item: Any) -> Any:
        """ruamel leaves bare some text that it cannot then read between brackets, such as `?`."""
        return DoubleQuotedScalarString(item) if isinstance(item, str) and re.search(r"[^\w ./=-]", item) else item

    styled: CommentedSeq | CommentedMap
    if isinstance(value, list):
        styled = CommentedSeq(map(quoted, value))
    elif isinstance(value, dict):
        styled = CommentedMap((quoted(key), quoted(item)) for key, item in value.items())
    else:
        return value
    styled.fa.set_flow_style()
    return styled


def drop_retired(path: Path) -> None:
    for key, value in _read_all(path).items():
        if key in _REPLACED:
            _drop(path, key)
            if value:
                progress.heading(f"Removed {key} from {path.name}, since it is no longer a param. {_REPLACED[key]}")


def _drop(path: Path, key: str) -> None:
    """Take a param out of the file, with the comment above it."""
    section, _, name = key.partition(".")
    document = _editable(text := path.read_text(encoding="utf-8"))
    if document[section].fa.flow_style():
        del document[section][name]
        _save(path, _as_text(document))
        return
    # By lines, since ruamel hangs a comment on the key above it, and would drop the next param's instead.
    lines, (first, indent) = text.split("\n"), document[section].lc.key(name)
    end = first + 1
    while end < len(lines) and lines[end].startswith((" " * indent + " ", " " * indent + "- ")):
        end += 1
    while lines[first - 1].lstrip().startswith("#"):
        first -= 1
    _save(path, "\n".join(lines[:first] + lines[end:]))


def _editable(text: str) -> Any:
    yaml = YAML()
    yaml.preserve_quotes = True
    return yaml.load(text)


def _as_text(document: CommentedMap) -> str:
    yaml = YAML()
    yaml.representer.add_representer(
        type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    yaml.width = 4096
    yaml.dump(document, text := io.StringIO())
    return text.getvalue()


def _save(path: Path, text: str) -> None:
    storage.write_if_changed(path, text.encode())
    keep_copy(path)


def keep_copy(path: Path) -> None:
    """Git may have only the workspace's first settings, since committing is up to the user."""
    storage.write_if_changed(_copy_of(path), path.read_bytes())


def way_back(path: Path) -> str:
    if (copy := _copy_of(path)).is_file() and copy.stat().st_size:
        return f"To get back the settings that were last used, copy {copy} over it."
    return f"To get back the settings of version N, run `git checkout classifier/vN -- {path.name}`."


def _copy_of(path: Path) -> Path:
    return path.parent / ".sightmill" / path.name


def _comment_on(section: str, name: str) -> str:
    """What a new workspace's file says above this param."""
    template = files("sightmill.core").joinpath("template/params.yaml").read_text(encoding="utf-8")
    text = template.partition(f"\n{section}:")[2]
    found = re.search(rf"((?:  # .*\n)*)  {re.escape(name)}:", text)
    return found[1].replace("  # ", "").rstrip() if found else ""


def add_missing(path: Path) -> None:
    """DVC stops if a param that a stage lists is absent, so it is written out. A setting that this loses is named."""
    present = read(path)
    if missing := {key: value for key, value in defaults().items() if key not in present}:
        with suppress(OSError, InputError):
            for key, last in read(_copy_of(path)).items():
                if key in missing and last != missing[key]:
                    was, now = _shown(last), _shown(missing[key])
                    progress.heading(f"{path.name} lacks {key}, which was {was}. It is now {now}, the default.")
        write(path, missing)


def meant_by(key: str) -> str | None:
    """The param that has this name in some section, or these initials, as lr has."""
    name, known = key.rpartition(".")[2].lower(), defaults()
    meant = [k for k in known if k.partition(".")[2] == name] or [
        k for k in known if len(name) > 1 and name == "".join(w[0] for w in k.partition(".")[2].split("_"))
    ]
    return _nearest(key, meant) or next(iter(meant), None)


def not_one_of(key: str, value: object, choices: Sequence[str]) -> str:
    hint = f" Did you mean {nearest}?" if (nearest := _nearest(str(value), choices)) else ""
    return f"{key} is {_shown(value)}. It must be one of {', '.join(choices)}.{hint}"


def _is_misread(key: str, value: object) -> bool:
    """YAML takes a class named 007 for 7, and a folder named 2024.10 or 2024-10-01 for a number or a date."""
    section, _, name = key.partition(".")
    field = _fields(section).get(name)
    parts = [*value, *value.values()] if isinstance(value, dict) else value if isinstance(value, list) else [value]
    return any(isinstance(part, _NOT_TEXT) for part in parts) and field is not None and _admits_text(field.annotation)


def _as_typed(value: Any, typed: Any) -> Any:
    """`typed` is the same YAML, read with every scalar as text. A null stays one."""
    if isinstance(value, dict) and len(value) == len(typed):
        return dict(map(_as_typed, value.items(), typed.items()))
    if isinstance(value, list | tuple):
        return list(map(_as_typed, value, typed))
    return typed if isinstance(value, _NOT_TEXT) else value


def _admits_text(annotation: object) -> bool:
    return annotation is str or any(map(_admits_text, get_args(annotation)))


def _fields(section: str) -> Mapping[str, Any]:
    field = Params.model_fields.get(section)
    return getattr(field.annotation, "model_fields", {}) if field else {}


def _nearest(word: str, choices: Iterable[str]) -> str | None:
    return next(iter(difflib.get_close_matches(word.lower(), list(choices), n=1, cutoff=0.5)), None)


def _unknown(key: str, known: list[str]) -> str:
    if key in Params.model_fields:
        example = f"{key}.{next(iter(_fields(key)))}"
        return f"{key} is a section, not a param. Set one of its params, such as {example}."
    nearest = meant_by(key) or _nearest(key, known)
    hint = f"Did you mean {nearest}?" if nearest else "params.yaml lists them all."
    return f"There is no param {key}. {_REPLACED.get(key, hint)}"


def _out_of_range(section: str, name: str, value: object) -> str:
    field = _fields(section)[name]
    if field.description:
        return f"{section}.{name} is {_shown(value)}. It must be {field.description}."
    return not_one_of(f"{section}.{name}", value, get_args(field.annotation))


def _shown(value: object) -> str:
    return "empty" if value is None else repr(value)
