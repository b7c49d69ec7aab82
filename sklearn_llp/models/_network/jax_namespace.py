"""The array namespace of `sklearn_llp._arrays`, on JAX."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp

from sklearn_llp._arrays import Array, NumPy, State


class Jax:
    """JAX operations. Those that are named as in NumPy are added below."""

    sigmoid = staticmethod(jax.nn.sigmoid)
    softplus = staticmethod(jax.nn.softplus)
    inv = staticmethod(jnp.linalg.inv)
    length = staticmethod(len)
    eps = staticmethod(NumPy.eps)
    segment_sum = staticmethod(jax.ops.segment_sum)
    segment_max = staticmethod(jax.ops.segment_max)

    @staticmethod
    def cast(values: Array, like: Array) -> Array:
        return jnp.asarray(values, like.dtype)

    @staticmethod
    def columns(vectors: Sequence[Array]) -> Array:
        return jnp.stack(list(vectors), axis=1)

    @staticmethod
    def solve(matrices: Array, vectors: Array) -> Array:
        return jnp.linalg.solve(matrices, vectors[:, :, None])[:, :, 0]

    @staticmethod
    def logdet(matrices: Array) -> Array:
        return jnp.linalg.slogdet(matrices)[1]

    @staticmethod
    def take(values: Array, index: Array) -> Array:
        return jnp.take(values, index, axis=0)

    @staticmethod
    def largest_columns(values: Array, width: int) -> Array:
        return jax.lax.top_k(values, width)[1]

    @staticmethod
    def take_columns(values: Array, columns: Array) -> Array:
        return jnp.take_along_axis(values, columns, axis=1)

    @staticmethod
    def put_columns(values: Array, columns: Array, width: int) -> Array:
        zeros = jnp.zeros((len(values), width), values.dtype)
        return jnp.put_along_axis(zeros, columns, values, axis=1, inplace=False)

    @staticmethod
    def segment_outer(left: Array, right: Array, index: Array, n_segments: int) -> Array:
        return jax.ops.segment_sum(left[:, :, None] * right[:, None, :], index, n_segments)

    @staticmethod
    def segment_matmul(rows: Array, matrices: Array, index: Array) -> Array:
        return jnp.sum(rows[:, :, None] * matrices[index], axis=1)

    @staticmethod
    def while_loop(
        unfinished: Callable[..., Array], step: Callable[..., State], state: State, limit: int
    ) -> State:
        return jax.lax.while_loop(
            lambda at: (at[0] < limit) & unfinished(*at[1]),
            lambda at: (at[0] + 1, tuple(step(*at[1]))),
            (0, tuple(state)),
        )[1]


for _name in vars(NumPy).keys() - dir(Jax):
    if not _name.startswith("_"):
        setattr(Jax, _name, staticmethod(getattr(jnp, _name)))
