"""The setting `likelihood`, and its one spelling."""

from dataclasses import replace

from bayes_fl.likelihood._base import Likelihood
from bayes_fl.likelihood._gaussian import GAUSSIAN
from bayes_fl.likelihood._logistic import Logistic
from bayes_fl.likelihood._sign import Sign
from bayes_fl.likelihood._softmax import Softmax
from bayes_fl.likelihood._student_t import StudentT
from bayes_fl.utils import InputError, choice, import_object

LikelihoodLike = str | Likelihood

LIKELIHOODS = ("gaussian", "student-t:NU", "sign", "logistic", "softmax")
_FIXED = {
    one.name: one for one in (GAUSSIAN, Sign("sign"), Logistic("logistic"), Softmax("softmax"))
}
_STUDENT_T = "student-t"
# What other libraries call them.
_ELSEWHERE = {
    "probit": "sign",
    "logit": "logistic",
    "bernoulli": "logistic",
    "categorical": "softmax",
    "multinomial": "softmax",
    "normal": "gaussian",
    "t": "student-t:3",
}
_MOST_DEGREES = 1e6


def get_likelihood(spec: object) -> Likelihood:
    """Return the likelihood for one of our names, a `module:object` path, or a `Likelihood`."""
    if isinstance(spec, Likelihood):
        if type(spec).law is Likelihood.law:
            raise InputError(f"The likelihood {spec.name!r} must define law(f, noise_var).")
        return spec
    if not isinstance(spec, str):
        names = ", ".join(LIKELIHOODS)
        raise InputError(f"likelihood must be one of {names}, or a Likelihood, not {spec!r}.")
    name, colon, argument = (part.strip() for part in spec.partition(":"))
    if name.lower() in _ELSEWHERE:
        raise InputError(
            f"Unknown likelihood {spec!r}. Write it like {_ELSEWHERE[name.lower()]!r}."
        )
    if argument.isidentifier() and not is_built_in_likelihood(name.lower().replace("_", "-")):
        return _imported(f"{name}:{argument}")
    name = choice("likelihood", name, [*_FIXED, _STUDENT_T], "Or your own as module:object.")
    if name == _STUDENT_T:
        return _student_t(spec, argument)
    if colon:
        raise InputError(
            f"The likelihood {name!r} takes no number, unlike {spec!r}. "
            "Its noise is set by noise_var."
        )
    return _FIXED[name]


def canonical_likelihood(what: str, spec: object) -> LikelihoodLike:
    """Return one spelling for each name. A user's object stays as it is."""
    likelihood = get_likelihood(spec)
    if isinstance(spec, str):
        return likelihood.name
    if not is_built_in_likelihood(likelihood.name):
        return likelihood
    ours = get_likelihood(likelihood.name)
    if likelihood != ours and not (type(likelihood) is type(ours) is Softmax):
        raise InputError(
            f"Give your likelihood another name than {likelihood.name!r}, which is ours."
        )
    return likelihood.name


def is_built_in_likelihood(name: str) -> bool:
    """Return whether the likelihood of this canonical name can be built without anyone's code."""
    return name.partition(":")[0] in (*_FIXED, _STUDENT_T)


def _imported(path: str) -> Likelihood:
    found = import_object("likelihood", path)
    if not isinstance(found, Likelihood):
        raise InputError(f"{path} must be an instance of bayes_fl.Likelihood, not {found!r}.")
    return replace(get_likelihood(found), name=path)


def _student_t(spec: str, text: str) -> StudentT:
    try:
        degrees = float(text)
    except ValueError:
        raise InputError(
            f"The likelihood {spec!r} needs its degrees of freedom, as in 'student-t:2.5'."
        ) from None
    if not 1 < degrees <= _MOST_DEGREES:
        raise InputError(
            f"The degrees of freedom of {spec!r} must be above 1, so that y has a mean, "
            "and at most 1e6."
        )
    return StudentT(f"{_STUDENT_T}:{repr(degrees).removesuffix('.0')}", degrees)
