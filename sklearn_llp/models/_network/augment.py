"""Random changes to images that leave their class alone."""

from typing import Any

import keras
import numpy as np
from keras import ops

from sklearn_llp._arrays import Array


class ImageAugmentation(keras.layers.Layer):
    """Shifts each image by up to a twelfth of its side. Colour images are also mirrored.

    It moves whole lines of pixels. Keras's own layers interpolate, which can cost more than a small
    network does.
    """

    def __init__(self, shape: tuple[int, ...], **options: Any) -> None:
        super().__init__(**options)
        self.seeds = keras.random.SeedGenerator()
        down, across = map(_shifted, shape[:2])
        # Each possible change along an axis, as the line that goes to each place.
        self._orders = down, np.vstack([across, across[:, ::-1]]) if shape[2:] == (3,) else across

    def call(self, images: Array, training: bool = True) -> Array:
        n_images = ops.shape(images)[0]
        for orders in self._orders:
            choices = keras.random.randint((n_images,), 0, len(orders), seed=self.seeds)
            places = ops.take(orders, choices, axis=0)
            places += orders.shape[1] * ops.arange(n_images, dtype=places.dtype)[:, None]
            lines = ops.take(ops.reshape(images, (-1, *images.shape[2:])), places, axis=0)
            images = ops.transpose(lines, [0, 2, 1, 3][: len(lines.shape)])
        return images


def _shifted(length: int) -> Array:
    most_shift = max(1, round(length / 12))
    return np.add.outer(np.arange(-most_shift, most_shift + 1), np.arange(length)).clip(
        0, length - 1
    )


def make_augmentation(augment: Any, shape: tuple[int, ...]) -> Any:
    """Give the layer that a `Network`'s parameter stands for, with any weights made."""
    if callable(augment):
        layer = augment()
    elif len(shape) == 3 and keras.config.image_data_format() == "channels_first":
        raise ValueError(
            "augment='images' needs the channels last. Give a function that makes a Keras layer."
        )
    elif len(shape) in (2, 3):
        layer = ImageAugmentation(shape, autocast=False)
    else:
        raise ValueError(
            f"augment='images' needs images, but the rows have the shape {shape}. For flat rows, "
            "give their shape, as in Network(..., input_shape=(28, 28, 1))."
        )
    if not isinstance(layer, keras.Layer):
        raise ValueError(f"augment must return a Keras layer; got {layer!r}.")
    if (result := tuple(layer(ops.zeros((2, *shape)), training=True).shape[1:])) != shape:
        raise ValueError(f"augment must keep a row's shape, {shape}, but it gave {result}.")
    return layer
