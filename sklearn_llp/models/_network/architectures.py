"""The named networks: those of Busa-Fekete et al. 2023, appendix A.2, and a general MLP.

Each maps a Keras tensor to the features that the output layer reads. A stored network holds
its name and its `SIZES`, and is built again by these functions. So other kinds of layer need a new
name, and the defaults here, which older files get, must not change.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from keras import layers


def mlp(x: Any, hidden: Sequence[int] = (100,)) -> Any:
    if len(x.shape) > 2:
        x = layers.Flatten()(x)
    for width in hidden:
        x = layers.Dense(int(width), activation="relu")(x)
    return x


def small_convnet(x: Any, filters: Sequence[int] = (32, 64)) -> Any:
    x = _as_image(x, smallest=10)
    for width in filters:
        x = _pool(_convolve(x, width))
    return layers.Dropout(0.5)(layers.Flatten()(x))


def large_convnet(x: Any, filters: Sequence[int] = (32, 64), hidden: Sequence[int] = (512,)) -> Any:
    x = _as_image(x, smallest=10)
    for width in filters:
        x = _convolve(x, width, activation="relu", padding="same")
        x = layers.Dropout(0.25)(_pool(_convolve(x, width)))
    return layers.Dropout(0.5)(mlp(x, hidden))


def resnet11(
    x: Any,
    stem: int = 16,
    blocks: Sequence[tuple[int, int, int]] = ((16, 64, 1), (64, 128, 2), (128, 256, 2)),
) -> Any:
    """Three pre-activation bottleneck blocks (He et al. 2016)."""
    convolve = partial(_convolve, padding="same", kernel_initializer="he_normal")
    x = _activate(convolve(_as_image(x, smallest=1), stem))
    for narrow, wide, strides in blocks:
        branch = convolve(x if strides == 1 else _activate(x), narrow, 1, strides=strides)
        branch = convolve(_activate(branch), narrow)
        branch = convolve(_activate(branch), wide, 1)
        x = layers.Add()([convolve(x, wide, 1, strides=strides), branch])
    return layers.GlobalAveragePooling2D(data_format="channels_last")(_activate(x))


BODIES: dict[str, Callable[..., Any]] = {
    "mlp": mlp,
    "adult_nn": partial(mlp, hidden=(32,)),
    "higgs_dnn": partial(mlp, hidden=(300,) * 4),
    "small_convnet": small_convnet,
    "large_convnet": large_convnet,
    "resnet11": resnet11,
}
#: The sizes of the layers that a new fit gets.
SIZES: dict[str, dict[str, Any]] = {
    "mlp": {"hidden": (100,)},
    "adult_nn": {"hidden": (32,)},
    "higgs_dnn": {"hidden": (300,) * 4},
    "small_convnet": {"filters": (32, 64)},
    "large_convnet": {"filters": (32, 64), "hidden": (512,)},
    "resnet11": {"stem": 16, "blocks": ((16, 64, 1), (64, 128, 2), (128, 256, 2))},
}


def _as_image(x: Any, smallest: int) -> Any:
    shape = tuple(x.shape[1:])
    if len(shape) not in (2, 3) or min(shape[:2]) < smallest:
        raise ValueError(
            "This architecture needs images of shape (height, width) or (height, width, "
            f"channels), at least {smallest} pixels a side; got rows of shape {shape}. For flat "
            "rows, give the shape, as in Network(..., input_shape=(28, 28, 1))."
        )
    return x if len(shape) == 3 else layers.Reshape((*shape, 1))(x)


def _convolve(x: Any, filters: int, size: int = 3, **options: Any) -> Any:
    return layers.Conv2D(filters, size, data_format="channels_last", **options)(x)


def _pool(x: Any) -> Any:
    # The same function as a ReLU and then pooling, but the ReLU has a quarter of the work.
    return layers.ReLU()(layers.MaxPooling2D(2, data_format="channels_last")(x))


def _activate(x: Any) -> Any:
    # Keras's momentum of 0.99 leaves the statistics stale after the few steps of large batches.
    return layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))
