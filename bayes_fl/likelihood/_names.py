"""The setting `likelihood`, and its one spelling."""

from bayes_fl.likelihood._base import Likelihood
from bayes_fl.likelihood._gaussian import GAUSSIAN
from bayes_fl.likelihood._logistic import Logistic
from bayes_fl.likelihood._sign import Sign
from bayes_fl.likelihood._student_t import StudentT
from bayes_fl.utils import InputError, choice

LIKELIHOODS = ("gaussian", "student-t:NU", "sign", "logistic")
_FIXED = {one.name: one for one in (GAUSSIAN, Sign("sign"), Logistic("logistic"))}
_STUDENT_T = "student-t"
_ELSEWHERE = {
    "probit": "sign",
    "logit": "logistic",
    "bernoulli": "logistic",
    "normal": "gaussian",
    "t": "student-t:3",
}
_MOST_DEGREES = 1e6


def get_likelihood(spec: object) -> Likelihood:
    if not isinstance(spec, str):
        raise InputError(f"likelihood must be one of {', '.join(LIKELIHOODS)}, not {spec!r}.")
    name, colon, degrees = (part.strip() for part in spec.partition(":"))
    if ours := _ELSEWHERE.get(name.lower()):
        raise InputError(f"Unknown likelihood {spec!r}. Write it like {ours!r}.")
    name = choice("likelihood", name, [*_FIXED, _STUDENT_T])
    if name == _STUDENT_T:
        return _student_t(spec, degrees)
    if colon:
        raise InputError(
            f"The likelihood {name!r} takes no number, unlike {spec!r}. Its noise is set by noise_var."
        )
    return _FIXED[name]


def canonical_likelihood(what: str, spec: object) -> str:
    return get_likelihood(spec).name


def _student_t(spec: str, text: str) -> StudentT:
    try:
        degrees = float(text)
    except ValueError:
        raise InputError(
            f"The likelihood {spec!r} needs its degrees of freedom, as in 'student-t:2.5'."
        ) from None
    if not 1 < degrees <= _MOST_DEGREES:
        raise InputError(
            f"The degrees of freedom of {spec!r} must be above 1, so that y has a mean, and at most 1e6."
        )
    return StudentT(f"{_STUDENT_T}:{repr(degrees).removesuffix('.0')}", degrees)
