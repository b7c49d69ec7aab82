"""Pushing an objective's gradient back through a network, in chunks if need be."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from sklearn_llp._arrays import Array


def backpropagate(
    network: Any,
    features: Array,
    prepare: Callable[[Array], Array],
    gradient_of: Callable[[Array], tuple[Array, Any]],
    chunk_size: int | None,
    penalty_weight: float,
) -> tuple[list[Array], Any]:
    """Give the gradients of the trainable variables, and the second result of `gradient_of`.

    `gradient_of` needs all logits at once, but memory holds only one chunk's activations. So all
    chunks but the last go forward twice, the second time from the same random state.
    """
    variables = [variable.value for variable in network.trainable_variables]

    def forward(rows: Array, penalised: bool) -> tuple[Array, Callable[[Array], list[Array]]]:
        with tf.GradientTape() as tape:
            logits = network(prepare(rows), training=True)
            penalties = network.losses if penalised else []

        def backward(by_logits: Array) -> list[Array]:
            weights = [
                tf.fill(tf.shape(each), tf.cast(penalty_weight, each.dtype)) for each in penalties
            ]
            gradients = tape.gradient(
                [logits, *penalties],
                variables,
                [tf.cast(by_logits, logits.dtype), *weights],
                unconnected_gradients="zero",
            )
            return [tf.convert_to_tensor(gradient) for gradient in gradients]

        return tf.cast(logits, tf.float64), backward

    if chunk_size is None:
        logits, backward = forward(features, penalised=True)
        by_logits, result = gradient_of(logits)
        return backward(by_logits), result

    # Equal chunks, since batch normalisation would suffer from a small remainder.
    n_rows = tf.shape(features, tf.int64)[0]
    last = (n_rows - 1) // chunk_size

    def chunk(values: Array, number: Array) -> Array:
        return values[number * n_rows // (last + 1) : (number + 1) * n_rows // (last + 1)]

    def over_early_chunks(step: Callable[[Array, Any], Any], start: Any) -> Any:
        return tf.while_loop(
            lambda number, _: number < last,
            lambda number, carried: (number + 1, step(number, carried)),
            (tf.zeros_like(last), start),
            parallel_iterations=1,
        )[1]

    def record(number: Array, parts: Any) -> Any:
        return parts.write(tf.cast(number, tf.int32), forward(chunk(features, number), False)[0])

    def add_gradients(number: Array, sums: list[Array]) -> list[Array]:
        gradients = forward(chunk(features, number), False)[1](chunk(by_logits, number))
        return [total + gradient for total, gradient in zip(sums, gradients, strict=True)]

    restore_start = _snapshot(network)
    parts = tf.TensorArray(tf.float64, tf.cast(last + 1, tf.int32), infer_shape=False)
    parts = over_early_chunks(record, parts)
    logits, backward = forward(chunk(features, last), penalised=True)
    restore_end = _snapshot(network)
    all_logits = parts.write(tf.cast(last, tf.int32), logits).concat()
    by_logits, result = gradient_of(tf.ensure_shape(all_logits, (None, logits.shape[1])))
    gradients = backward(chunk(by_logits, last))
    restore_start()
    gradients = over_early_chunks(add_gradients, gradients)
    restore_end()
    return gradients, result


def _snapshot(network: Any) -> Callable[[], None]:
    """Note what a forward pass changes: dropout's seeds and batch normalisation's statistics."""
    state = network.non_trainable_variables
    values = [tf.identity(variable.value) for variable in state]

    def restore() -> None:
        for variable, value in zip(state, values, strict=True):
            variable.assign(value)

    return restore
