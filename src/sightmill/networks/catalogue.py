"""Find a network by name, among the files in architectures/."""

import pkgutil
from functools import cache
from importlib import import_module

from sightmill.core import InputError
from sightmill.core.params.file import not_one_of
from sightmill.core.params.schema import ImageParams
from sightmill.networks import architectures
from sightmill.networks.spec import Network


@cache
def networks() -> dict[str, Network]:
    files = pkgutil.iter_modules(architectures.__path__, f"{architectures.__name__}.")
    return {network.name: network for file in files for network in import_module(file.name).NETWORKS}


def find(name: str, setting: str = "model.name") -> Network:
    if name not in networks():
        raise InputError(not_one_of(setting, name, sorted(networks())))
    return networks()[name]


def check_size(network: Network, image: ImageParams) -> None:
    least, side = network.least_side, network.side
    if min(image.height, image.width) < least:
        raise InputError(
            f"{network.name} needs images of at least {least}x{least}, and was pretrained at {side}x{side}. "
            f"Set image.height={side} and image.width={side}, or use `--network {network.name}` for its whole preset."
        )
    if image.height % network.patch or image.width % network.patch:
        nearest = [
            f"image.{name}={round(length / network.patch) * network.patch}"
            for name, length in (("height", image.height), ("width", image.width))
            if length % network.patch
        ]
        raise InputError(
            f"{network.name} needs a height and a width that are multiples of {network.patch}, and the input size is "
            f"{image.width}x{image.height}. Set {' and '.join(nearest)}."
        )
