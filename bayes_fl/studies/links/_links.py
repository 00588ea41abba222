"""Links: how the label of a single- or multi-index teacher depends on its k indices z."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from bayes_fl.model import ACTIVATIONS, Activation, coefficients_in, get_activation, spell
from bayes_fl.utils import InputError, choice, fine_hash, import_object, probes, values_hash

MAX_INDICES = 4
_MULTI_INDEX: dict[str, Callable[..., np.ndarray]] = {
    "product": lambda z1, z2: z1 * z2,
    "sign-product": lambda z1, z2: np.sign(z1 * z2),
    "easy-hard": lambda z1, z2: z1 + z2**2,
}
LINKS = ("phase-retrieval", *_MULTI_INDEX)


@dataclass(frozen=True)
class Link:
    """A function of k indices, or one on the sphere, which has `zonal` in place of `function`."""

    name: str
    k: int = 1
    function: Callable[..., np.ndarray] | None = field(default=None, compare=False)
    activation: Activation | None = None  # the same function, if the teacher is one unit
    zonal: tuple[float, ...] | None = None  # h_2 and h_4 of a link on the sphere
    fingerprint: str | None = None  # of a user's function, which can change under its name
    values: str = ""  # a finer hash of the same, which caches go by

    def __call__(self, z: np.ndarray) -> np.ndarray:
        """Return the noiseless labels for `z` of shape (..., k)."""
        if self.function is None:
            raise InputError(
                f"The link {self.name!r} lives on the sphere, "
                "and this needs a link of Gaussian indices."
            )
        return np.asarray(self.function(*np.moveaxis(z, -1, 0)), dtype=float)

    def __repr__(self) -> str:
        return f"Link({self.name!r})"


LinkLike = str | Link | Callable[..., np.ndarray]


def get_link(spec: LinkLike) -> Link:
    """Return the link for a name, a `package.module:function` path or a function."""
    if not isinstance(spec, str) and not callable(spec):
        raise InputError(f"link must be a name or a function, not {spec!r}.")
    if isinstance(spec, Link):
        return spec
    if not isinstance(spec, str):
        return _custom(f"custom {getattr(spec, '__name__', 'function')}", spec)
    if ":" in spec and _family(spec) not in ("hermite", "gegenbauer"):
        return _custom(spec.strip(), import_object("link", spec))
    return _named(spec)


def single_index(spec: LinkLike, what: str) -> Link:
    """Return the link, if it is a function of one Gaussian index, which `what` needs."""
    link = get_link(spec)
    if link.k > 1:
        raise InputError(f"{what} needs a link of one index, and {link.name!r} has {link.k}.")
    link(np.zeros(1))  # refuses a link on the sphere
    return link


def _family(spec: str) -> str:
    return spec.partition(":")[0].strip().lower()


@lru_cache(maxsize=64)
def _named(spec: str) -> Link:
    if _family(spec) == "gegenbauer":
        values = coefficients_in(spec, range(2, 3))
        return Link(f"gegenbauer:{spell(values)}", zonal=values)
    name = spec
    if ":" not in spec:
        name = choice("link", spec, [*LINKS, *ACTIVATIONS], "Or your own as module:function.")
    if name in _MULTI_INDEX:
        return Link(name, k=2, function=_MULTI_INDEX[name])
    activation = get_activation("square" if name == "phase-retrieval" else name)
    name = "phase-retrieval" if activation.name == "square" else activation.name
    return Link(name, function=activation, activation=activation)


def _custom(name: str, function: Callable[..., np.ndarray]) -> Link:
    """Return the link of a user's NumPy function, with an index for each required argument."""
    try:
        k = getattr(function, "nin", None) or sum(
            parameter.default is parameter.empty
            for parameter in inspect.signature(function).parameters.values()
        )
        link = Link(name, k, function)
        z = 3 * np.random.default_rng(0).standard_normal((1000, k))
        labels = link(z)
        few = link(z[:3])
    except Exception as error:
        raise InputError(
            f"The link {name!r} must take one NumPy array for each index: {error}"
        ) from error
    if k > MAX_INDICES:
        raise InputError(f"A link is limited to {MAX_INDICES} indices, and {name!r} has {k}.")
    if labels.shape != (1000,) or not np.isfinite(labels).all() or np.ptp(labels) == 0:
        raise InputError(
            f"The link {name!r} must give one finite label a sample, and not always the same."
        )
    if not np.allclose(few, labels[:3], atol=1e-6 * np.abs(labels).max()):
        raise InputError(
            f"The link {name!r} is not elementwise: a sample's label depends on the "
            "others, or on chance."
        )
    with np.errstate(all="ignore"):
        return replace(link, fingerprint=values_hash(link, k), values=fine_hash(link(probes(k))))
