"""Adam with decoupled weight decay, on TensorFlow's fused kernel.

Keras's optimiser runs a dozen separate operations for each variable. For a small network they
cost as much as the gradient, and far more to trace.
"""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from sklearn_llp._arrays import Array

_BETAS = (0.9, 0.999)
_EPSILON = 1e-7


class Adam:
    """The moments of some Keras variables. Create it in the scope that they were created in."""

    def __init__(self, variables: Sequence[Any], weight_decay: float) -> None:
        self.variables, self.weight_decay = variables, weight_decay
        self.moments = [
            [tf.Variable(tf.zeros(each.shape, each.dtype), trainable=False) for _ in _BETAS]
            for each in variables
        ]

    @staticmethod
    def settings(learning_rate: float, step: int) -> list[float]:
        """Give the numbers that `update` needs at a step, counted from zero."""
        return [learning_rate, *(beta ** (step + 1) for beta in _BETAS)]

    def update(self, number: int, gradient: Array, settings: Array, strategy: Any) -> None:
        """Move one variable, and each copy of it that a strategy keeps."""
        variable = self.variables[number]

        def move(value: Any, gradient: Array, mean: Any, square: Any) -> None:
            rate, mean_power, square_power = tf.unstack(tf.cast(settings, value.dtype))
            if self.weight_decay and len(value.shape) > 1:
                value.assign(value * tf.exp(-self.weight_decay * rate))
            tf.raw_ops.ResourceApplyAdam(
                var=value.handle,
                m=mean.handle,
                v=square.handle,
                beta1_power=mean_power,
                beta2_power=square_power,
                lr=rate,
                beta1=_BETAS[0],
                beta2=_BETAS[1],
                epsilon=_EPSILON,
                grad=gradient,
            )
            if variable.constraint is not None:
                value.assign(variable.constraint(value))

        arguments = (gradient, *self.moments[number])
        if strategy is None:
            move(variable.value, *arguments)
        else:
            strategy.extended.update(variable.value, move, args=arguments, group=False)
