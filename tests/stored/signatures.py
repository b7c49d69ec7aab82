"""The public names and signatures as plain data, and what would break their callers."""

import importlib
import inspect
import pkgutil
from importlib.util import find_spec
from pathlib import Path

import sklearn_llp

PINNED = Path(__file__).with_name("signatures.json")
#: The public modules that cannot be imported here.
ABSENT = () if find_spec("torch") else ("sklearn_llp.torch",)


def public_modules():
    found = (module.name for module in pkgutil.iter_modules(sklearn_llp.__path__))
    names = [f"sklearn_llp.{name}" for name in found if not name.startswith("_")]
    return [sklearn_llp, *(importlib.import_module(name) for name in names if name not in ABSENT)]


def current():
    """Map each public name to its parameters, or to None if it has none of the package's own."""
    result = {}
    for module in public_modules():
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            result[path] = parameters(value) if inspect.isfunction(value) else None
            if inspect.isclass(value):
                result.update(_members(value, path))
    return result


def _members(cls, path):
    for owner in reversed(cls.__mro__):
        if not owner.__module__.startswith("sklearn_llp"):
            continue
        for name in [*vars(owner), *getattr(owner, "__dataclass_fields__", ())]:
            # scikit-learn generates the set_*_request methods.
            if name != "__init__" and (name.startswith("_") or name.endswith("_request")):
                continue
            member = getattr(cls, name, None)
            is_method = inspect.isfunction(member) or inspect.ismethod(member)
            yield f"{path}.{name}", parameters(member) if is_method else None


def parameters(function):
    """Give the parameters as they are written, without annotations: ["X", "*", "tol=0.1"]."""
    written = []
    for each in inspect.signature(function).parameters.values():
        if each.kind is each.KEYWORD_ONLY and not any(text.startswith("*") for text in written):
            written.append("*")
        written.append(str(each.replace(annotation=each.empty)))
    return [text for text in written if text != "self"]


def all_breaks(pinned, now):
    gone = (name for name in pinned if name not in now and not name.startswith(ABSENT))
    problems = [f"{name} is gone" for name in gone]
    for name, old in pinned.items():
        if old is not None and name in now:
            found = ["it is no longer a function"] if now[name] is None else breaks(old, now[name])
            problems += [f"{name}: {problem}" for problem in found]
    return problems


def breaks(old, new):
    """List the ways in which a call that suits the old parameters fails or differs on the new."""
    old_positional, new_positional = _positional(old), _positional(new)
    problems = [f"{text} is gone or changed" for text in old if text != "*" and text not in new]
    if new_positional[: len(old_positional)] != old_positional:
        problems.append("the positional parameters moved")
    added = [text for text in new if text not in old and not text.startswith("*")]
    return problems + [f"{text} is new and has no default" for text in added if "=" not in text]


def _positional(written):
    stars = [place for place, text in enumerate(written) if text.startswith("*")]
    if not stars:
        return written
    takes_any_number = written[stars[0]] != "*" and not written[stars[0]].startswith("**")
    return written[: stars[0] + takes_any_number]
