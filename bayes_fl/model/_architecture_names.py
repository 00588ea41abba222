"""The setting `architecture`, and its one spelling."""

from bayes_fl.model._architecture import Architecture
from bayes_fl.model._unit_sums import UNIT_SUMS
from bayes_fl.utils import InputError, choice, import_object

PERCEPTRON = "perceptron"
ARCHITECTURES = (PERCEPTRON, *UNIT_SUMS)

ArchitectureLike = str | Architecture


def get_architecture(spec: object) -> Architecture:
    """Return a user's architecture, which is given as itself or as a `module:object` path."""
    found = import_object("architecture", spec) if isinstance(spec, str) else spec
    if not isinstance(found, Architecture):
        raise InputError(
            f"An architecture must be an Architecture(apply, prior_sd, input_shape), not {found!r}."
        )
    return found


def canonical_architecture(what: str, spec: object) -> ArchitectureLike:
    """Return one spelling for each name or path. An object stays as it is."""
    if isinstance(spec, str) and ":" not in spec:
        return choice(what, spec, ARCHITECTURES, "Or your own as module:object.")
    architecture = get_architecture(spec)
    return spec.strip() if isinstance(spec, str) else architecture
