"""What an image is labelled with. A dataset's labels are all of one kind."""

# With one label an image, a class's name. With several, the names in alphabetical order, of which there may be none.
Label = str | tuple[str, ...]


def classes_in(label: Label) -> tuple[str, ...]:
    return (label,) if isinstance(label, str) else label


def written(label: Label) -> str:
    """For a person to read."""
    return ", ".join(classes_in(label)) or "(no label)"
