"""Read weights into arrays, under the names and layouts that the Keras layers use."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from safetensors.numpy import load_file

from sightmill.artifacts import SAVED_MODEL, Card
from sightmill.core import InputError
from sightmill.networks.spec import HEAD, QUERIES, Network

Arrays = dict[str, np.ndarray]
_NORM_NAMES = {"weight": "gamma", "bias": "beta", "running_mean": "moving_mean", "running_var": "moving_variance"}


def read_timm(path: Path) -> Arrays:
    try:
        tensors = load_file(path)
    except (TypeError, AttributeError) as error:
        raise InputError(f"{path} holds a number type that cannot be read ({error}). Save it as float32.") from None
    arrays = {}
    for key, value in tensors.items():
        layer, _, kind = key.rpartition(".")
        if f"{layer}.running_mean" in tensors:
            if kind in _NORM_NAMES:
                arrays[f"{layer}/{_NORM_NAMES[kind]}"] = value
        elif kind == "weight":
            arrays[f"{layer}/kernel"] = value.transpose(2, 3, 1, 0) if value.ndim == 4 else value.T
        else:
            arrays[f"{layer}/{kind}"] = value
    return {name: np.ascontiguousarray(value, np.float32) for name, value in arrays.items()}


def read_checkpoint(prefix: Path | str) -> Arrays:
    """The network's own weights: optimizer slots have longer names, and counters shorter ones."""
    reader = tf.train.load_checkpoint(str(prefix))
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map() if name.count("/") == 1}


def is_readable(export: Path) -> bool:
    """Whether its weights are whole. A checkpoint has a checksum for each."""
    try:
        return bool(read_checkpoint(export / SAVED_MODEL / "variables/variables"))
    except (tf.errors.OpError, ValueError, IndexError, RuntimeError):
        return False


def read_start(network: Network, path: Path | None, classes: Sequence[str]) -> Arrays:
    """The weights to start from. Only a Sightmill export's head is of use, for the classes that remain."""
    if path is None:
        return {}
    if path.is_file():
        try:
            arrays = network.convert(read_timm(path))
        except (KeyError, ValueError) as error:
            raise _unfit(str(error)) from None
        return {name: value for name, value in arrays.items() if not name.startswith(network.file_head)}
    if not is_readable(path):
        raise InputError(f"The weights in {path} are damaged. Restore them from a backup, or change model.weights.")
    arrays = read_checkpoint(path / SAVED_MODEL / "variables/variables")
    before = Card.read(path).classes
    for name in arrays.keys() & {f"{HEAD}/kernel", f"{HEAD}/bias", QUERIES}:
        # A new class starts as the average of the old ones.
        average = arrays[name].mean(axis=-1)
        columns = [arrays[name][..., before.index(label)] if label in before else average for label in classes]
        arrays[name] = np.stack(columns, axis=-1)
    return arrays


def fitting(arrays: Mapping[str, np.ndarray], variables: Mapping[str, tf.Variable]) -> Arrays:
    """The arrays for these variables. Only the head may be left to start at random."""
    fit = {name: arrays[name] for name, v in variables.items() if name in arrays and arrays[name].shape == v.shape}
    if arrays and (unfit := [name for name in variables if name not in fit and not name.startswith(HEAD)]):
        raise _unfit(unfit[0])
    return fit


def _unfit(name: str) -> InputError:
    return InputError(
        f"The weights in model.weights do not fit this network: {name} is missing or has another shape. "
        "Use weights of the same model.name, with the names that its published file has."
    )
