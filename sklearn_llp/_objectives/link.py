"""From logits, (n, K), to class probabilities, (n, C): a sigmoid if K is one, else a softmax."""

from sklearn_llp._arrays import Array, Namespace, NumPy


def is_binary(logits: Array) -> bool:
    return logits.shape[1] == 1


def outputs(by_class: Array) -> Array:
    """Keep the columns that have a logit: for two classes, the positive one."""
    return by_class[:, 1:] if by_class.shape[1] == 2 else by_class


def with_both_classes(xp: Namespace, gradient: Array) -> Array:
    """Turn a gradient by logits, (n, K), into one by each class's own logit, (n, C)."""
    return xp.columns([-gradient[:, 0], gradient[:, 0]]) if is_binary(gradient) else gradient


def logit_limit(xp: Namespace, like: Array) -> float:
    """Give a logit far beyond certainty, at which a product of two odds cannot overflow."""
    return 300.0 if xp.eps(like) < 1e-10 else 36.0


def bounded(xp: Namespace, logits: Array) -> Array:
    limit = logit_limit(xp, logits)
    return xp.clip(logits, -limit, limit)


def softmax(xp: Namespace, scores: Array) -> tuple[Array, Array]:
    """Give the softmax of each row, and the log of its normaliser."""
    top = xp.max(scores, axis=1)
    powers = xp.exp(scores - top[:, None])
    totals = xp.sum(powers, axis=1)
    return powers / totals[:, None], top + xp.log(totals)


def probabilities(xp: Namespace, logits: Array) -> Array:
    if is_binary(logits):
        # Precise in both tails, for one exponential.
        odds = xp.exp(bounded(xp, logits[:, 0]))
        negative = 1 / (1 + odds)
        return xp.columns([negative, odds * negative])
    return softmax(xp, logits)[0]


def log_probabilities(xp: Namespace, logits: Array) -> Array:
    if is_binary(logits):
        margins = xp.abs(logits[:, 0])
        likelier = -xp.softplus(-margins) - margins / 2
        return xp.columns([likelier - logits[:, 0] / 2, likelier + logits[:, 0] / 2])
    return logits - softmax(xp, logits)[1][:, None]


def likeliest(logits: Array) -> Array:
    """Give the number of each row's likeliest class, from logits in NumPy."""
    return (logits[:, 0] > 0).astype(int) if is_binary(logits) else logits.argmax(axis=1)


def logits_of(log_proba: Array) -> Array:
    """Invert `log_probabilities`."""
    return log_proba[:, 1:] - log_proba[:, :1] if log_proba.shape[1] == 2 else log_proba


def slopes(xp: Namespace, logits: Array) -> Array:
    """Give p(1 − p), each probability's derivative by its own logit, (n, K)."""
    proba = xp.sigmoid(logits) if is_binary(logits) else softmax(xp, logits)[0]
    return proba * (1 - proba)


def pull_back(xp: Namespace, proba: Array, by_log_proba: Array) -> Array:
    """Turn a gradient by log-probabilities, (n, C), into one by logits, (n, K)."""
    return outputs(by_log_proba - proba * xp.sum(by_log_proba, axis=1)[:, None])


class Logit:
    """The link of classes, with the methods that a family of totals has for its own."""

    @staticmethod
    def rates(xp: Namespace, logits: Array) -> Array:
        """Give the probabilities of the classes that have a logit, (n, K)."""
        if not is_binary(logits):
            return softmax(xp, logits)[0]
        return 1 / (1 + xp.exp(-bounded(xp, logits)))  # several times faster than `sigmoid`

    @classmethod
    def slopes(cls, xp: Namespace, logits: Array) -> Array:
        return cls.slopes_at(cls.rates(xp, logits))

    @staticmethod
    def slopes_at(rates: Array) -> Array:
        return rates * (1 - rates)

    @staticmethod
    def link(rates: Array) -> Array:
        rates = NumPy.clip(rates, 1e-100, 1 - 1e-15)
        return NumPy.log(rates / (1 - rates) if is_binary(rates) else rates)
