"""A network's frozen layers, from its own file or from a version's export. Each image goes through them once."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from itertools import cycle
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import tensorflow as tf

from sightmill.artifacts import FEATURES, SAVED_MODEL, BackboneInfo, PixelStatistics
from sightmill.artifacts.records import key_of
from sightmill.backbone import formats
from sightmill.backbone.cache import FeatureCache
from sightmill.core import storage
from sightmill.core.params.schema import ModelParams
from sightmill.data import mapping
from sightmill.data.visiting import Folder
from sightmill.inference import cores
from sightmill.networks import catalogue
from sightmill.networks.layers import Layers
from sightmill.networks.weight_files import Arrays, fitting
from sightmill.preprocessing.transform import decode, standardise

# Ends the name of the cached features of an image's mirror image.
MIRRORED = ".mirrored"
# A CPU is quickest on a batch that stays in its cache. A GPU gets eight times as many.
_BATCH_PIXELS = 4 * 224 * 224

# The layers on one device: from PNGs, and whether to mirror them, to their features.
_Tower = Callable[[list[bytes], bool], tf.Tensor]


def rounded(model: ModelParams, x: tf.Tensor) -> tf.Tensor:
    """The frozen layers' output as the cache holds it. The export rounds too, so an answer is the same by either way.

    A head pools many tokens, which evens out coarse rounding. Nothing would do that for a pooled vector.
    """
    if model.trainable != "head" or x.shape.rank != 3:
        return tf.cast(x, tf.float16)
    lowest = tf.reduce_min(x, 1, keepdims=True)
    step = tf.maximum((tf.reduce_max(x, 1, keepdims=True) - lowest) / formats.STEPS, formats.LEAST_STEP)
    return tf.round((x - lowest) / step) * step + lowest


class Backbone(ABC):
    def __init__(self, info: BackboneInfo, image: dict[str, Any], caches: Path, devices: Sequence[str]) -> None:
        self.info, self.cache = info, FeatureCache(caches / "features" / info.key, info.shape, info.bits)
        self._image, self._devices, self._turns = image, devices, cycle(devices)
        self._towers, self._loading = dict[tuple[str, bool], _Tower](), Lock()
        cores.limit_tensorflow()

    def features(
        self,
        images: Iterable[bytes],
        *,
        rough: bool = False,
        mirrored: bool = False,
        keep: bool = True,
        cluster: str | None = None,
    ) -> Iterator[np.ndarray]:
        """For each normalised image in turn: from the cache, or else computed, and with `keep` put there.

        They are those that the export makes, unless they may be `rough`, which is in the precision of training.
        """
        pixels = _BATCH_PIXELS * (8 if "gpu" in self._devices[0] and not cluster else 1)
        size = max(1, min(256, pixels // (self._image["height"] * self._image["width"])))
        # For each batch that is under way: all of its names, what the cache has, and the names of the rest.
        begun = deque[tuple[list[str], dict[str, bytes], list[str]]]()

        def lacking() -> Iterator[list[bytes]]:
            for pngs in mapping.batched(images, size):
                names = [self.name(key_of(png), rough, mirrored) for png in pngs]
                known = {name: packed for name in names if (packed := self.cache.packed(name))}
                missing = {name: png for name, png in zip(names, pngs, strict=True) if name not in known}
                begun.append((names, known, list(missing)))
                yield list(missing.values())

        # Two batches a device, so that it stays busy while one is decoded or packed.
        for made in mapping.apply(partial(self._packed, rough, mirrored), lacking(), cluster, 2 * len(self._devices)):
            names, known, missing = begun.popleft()
            known |= zip(missing, made, strict=True)
            for name in missing if keep else ():
                self.cache.store(name, known[name])
            yield from (self.cache.format.unpack(known[name]) for name in names)

    def name(self, key: str, rough: bool = False, mirrored: bool = False) -> str:
        """Of the cache's file for the image with this key."""
        return key + self.info.suffix * rough + MIRRORED * mirrored

    def _packed(self, rough: bool, mirrored: bool, pngs: list[bytes]) -> list[bytes]:
        return list(map(self.cache.format.pack, self._run(next(self._turns), pngs, rough, mirrored)))

    def _run(self, device: str, pngs: list[bytes], rough: bool, mirrored: bool) -> np.ndarray:
        # A cluster's worker has turned eager execution off.
        with tf.__internal__.eager_context.eager_mode():
            with self._loading:
                if (which := (device, rough and bool(self.info.suffix))) not in self._towers:
                    self._towers[which] = self._load(*which)
            return self._towers[which](pngs, mirrored).numpy()

    @abstractmethod
    def __reduce__(self) -> tuple[Any, ...]:
        """For a Dask worker, which runs it on the CPU and keeps nothing."""

    @abstractmethod
    def _load(self, device: str, rough: bool) -> _Tower: ...


@dataclass(frozen=True)
class Frozen:
    """All that determines a network's frozen layers."""

    model: ModelParams
    weights: Arrays
    # The arguments of `normalise`.
    image: dict[str, Any]
    pixels: PixelStatistics
    # That of training: float32 or bfloat16.
    precision: str

    @property
    def size(self) -> tuple[int, int]:
        return self.image["height"], self.image["width"]

    def apply(self, layers: Layers, standardised: tf.Tensor, precision: str) -> tf.Tensor:
        network = catalogue.find(self.model.name)
        return rounded(self.model, network.frozen(self.model, layers, tf.cast(standardised, precision)))

    def identify(self) -> BackboneInfo:
        """By a hash of the operations, the rounding among them, and the weights. No other change of code alters it."""
        operations, layers, features = self._traced("float32")
        hasher = hashlib.sha256(operations)
        for _, array in sorted(fitting(self.weights, layers.weights).items()):
            hasher.update(array.tobytes())
        rough = "" if self.precision == "float32" else hashlib.sha256(self._traced(self.precision)[0]).hexdigest()[:8]
        key, shape = storage.digest(hasher.hexdigest(), asdict(self.pixels)), tuple(features.shape[1:].as_list())
        return BackboneInfo(key, shape, rough and f".{rough}", 16 if features.dtype == tf.float16 else 6)

    def _traced(self, precision: str) -> tuple[bytes, Layers, tf.Tensor]:
        with tf.Graph().as_default() as graph:
            given = tf.raw_ops.Placeholder(dtype=tf.float32, shape=[None, *self.size, 3])
            features = self.apply(layers := Layers(training=False), given, precision)
        # A function's name ends in a count of all that the process has traced.
        return re.sub(r"(__inference_\w+)_\d+", r"\1", str(graph.as_graph_def())).encode(), layers, features


class NetworkBackbone(Backbone):
    """From a network's file and its starting weights."""

    def __init__(self, frozen: Frozen, caches: Path, devices: Sequence[str] = ("/cpu:0",)) -> None:
        super().__init__(frozen.identify(), frozen.image, caches, devices)
        self._frozen = frozen

    def __reduce__(self) -> tuple[Any, ...]:
        return NetworkBackbone, (self._frozen, Path())

    def _load(self, device: str, rough: bool) -> _Tower:
        frozen, layers = self._frozen, Layers(training=False)
        precision = frozen.precision if rough else "float32"
        with tf.device(device):
            # The first call makes the variables.
            frozen.apply(layers, tf.zeros([1, *frozen.size, 3]), precision)
            for name, array in fitting(frozen.weights, variables := layers.weights).items():
                variables[name].assign(array)

        def run(pngs: tf.Tensor, mirrored: tf.Tensor) -> tf.Tensor:
            with tf.device("/cpu:0"):
                pixels = decode(pngs, *frozen.size)
                pixels = tf.cond(mirrored, lambda: tf.reverse(pixels, [2]), lambda: pixels)
            with tf.device(device):
                return frozen.apply(layers, standardise(pixels, frozen.pixels.mean, frozen.pixels.deviation), precision)

        signature = tf.TensorSpec([None], tf.string), tf.TensorSpec([], tf.bool)
        traced = tf.function(run, autograph=False).get_concrete_function(*signature)
        return lambda pngs, mirrored: traced(tf.constant(pngs), tf.constant(mirrored))


class ExportedBackbone(Backbone):
    """From a version's own SavedModel, which does not depend on today's network files. It computes in float32."""

    def __init__(self, export: Path | Folder, info: BackboneInfo, image: dict[str, Any], caches: Path) -> None:
        super().__init__(info, image, caches, ["/cpu:0"])
        self._export = export if isinstance(export, Folder) else Folder(export)

    def __reduce__(self) -> tuple[Any, ...]:
        return ExportedBackbone, (self._export, self.info, self._image, Path())

    @cached_property
    def model(self) -> Any:
        """The whole SavedModel."""
        return tf.saved_model.load(str(self._export.path / SAVED_MODEL))

    def name(self, key: str, rough: bool = False, mirrored: bool = False) -> str:
        """Rough features are used where training has left some, and are never made."""
        if mirrored:
            raise ValueError("An export's graph cannot mirror an image")
        return super().name(key, rough and self.cache.has(super().name(key, rough)))

    def _load(self, device: str, rough: bool) -> _Tower:
        run = self.model.prune("image:0", f"{FEATURES}:0")
        return lambda pngs, _: run(tf.constant(pngs))
