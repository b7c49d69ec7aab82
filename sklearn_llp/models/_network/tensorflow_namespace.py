"""The array namespace of `sklearn_llp._arrays`, on TensorFlow."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from sklearn_llp._arrays import Array, State


class TensorFlow:
    """TensorFlow operations, which run eagerly, in a graph and under XLA.

    They bypass ``keras.ops``, which is slower to trace and whose type promotion has changed
    between releases.
    """

    abs = staticmethod(tf.abs)
    any = staticmethod(tf.reduce_any)
    arctan2 = staticmethod(tf.atan2)
    cos = staticmethod(tf.cos)
    sin = staticmethod(tf.sin)
    cumsum = staticmethod(tf.cumsum)
    exp = staticmethod(tf.exp)
    floor = staticmethod(tf.floor)
    log = staticmethod(tf.math.log)
    matmul = staticmethod(tf.matmul)
    max = staticmethod(tf.reduce_max)
    maximum = staticmethod(tf.maximum)
    min = staticmethod(tf.reduce_min)
    minimum = staticmethod(tf.minimum)
    ones_like = staticmethod(tf.ones_like)
    sigmoid = staticmethod(tf.sigmoid)
    softplus = staticmethod(tf.math.softplus)
    sqrt = staticmethod(tf.sqrt)
    sum = staticmethod(tf.reduce_sum)
    where = staticmethod(tf.where)
    zeros_like = staticmethod(tf.zeros_like)
    inv = staticmethod(tf.linalg.inv)
    logdet = staticmethod(tf.linalg.logdet)
    take = staticmethod(tf.gather)
    segment_sum = staticmethod(tf.math.unsorted_segment_sum)
    segment_max = staticmethod(tf.math.unsorted_segment_max)

    @staticmethod
    def length(values: Array) -> Array:
        known = values.shape[0]
        return tf.shape(values)[0] if known is None else known

    @staticmethod
    def cast(values: Array, like: Array) -> Array:
        # tf.cast would round a Python number to float32 on the way.
        if tf.is_tensor(values):
            return tf.cast(values, like.dtype)
        return tf.constant(np.asarray(values, like.dtype.as_numpy_dtype))

    @staticmethod
    def eps(like: Array) -> float:
        return float(np.finfo(like.dtype.as_numpy_dtype).eps)

    @staticmethod
    def clip(values: Array, low: Array, high: Array) -> Array:
        return tf.minimum(tf.maximum(values, low), high)

    @staticmethod
    def columns(vectors: Sequence[Array]) -> Array:
        return tf.stack(vectors, axis=1)

    @staticmethod
    def solve(matrices: Array, vectors: Array) -> Array:
        return tf.linalg.solve(matrices, vectors[:, :, None])[:, :, 0]

    @staticmethod
    def largest_columns(values: Array, width: int) -> Array:
        return tf.math.top_k(values, width).indices

    @staticmethod
    def take_columns(values: Array, columns: Array) -> Array:
        return tf.gather(values, columns, batch_dims=1)

    @staticmethod
    def put_columns(values: Array, columns: Array, width: int) -> Array:
        n_rows = tf.shape(values)[0]
        places = columns + width * tf.range(n_rows)[:, None]
        return tf.reshape(tf.math.unsorted_segment_sum(values, places, n_rows * width), [-1, width])

    @staticmethod
    def argsort(values: Array) -> Array:
        return tf.argsort(values, stable=True)

    @staticmethod
    def segment_outer(left: Array, right: Array, index: Array, n_segments: Array) -> Array:
        return tf.math.unsorted_segment_sum(left[:, :, None] * right[:, None, :], index, n_segments)

    @staticmethod
    def segment_matmul(rows: Array, matrices: Array, index: Array) -> Array:
        return tf.reduce_sum(rows[:, :, None] * tf.gather(matrices, index), axis=1)

    @staticmethod
    def while_loop(
        unfinished: Callable[..., Array], step: Callable[..., State], state: State, limit: int
    ) -> State:
        def same_shapes(*before: Array) -> list[Array]:
            # Tracing cannot always tell that the numbers of rows and bags stay the same.
            pairs = zip(step(*before), before, strict=True)
            return [tf.ensure_shape(new, old.shape) for new, old in pairs]

        body = step if tf.executing_eagerly() else same_shapes
        return tuple(
            tf.while_loop(
                unfinished, lambda *at: list(body(*at)), list(state), maximum_iterations=limit
            )
        )
