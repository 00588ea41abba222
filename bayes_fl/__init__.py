"""The problem and its optimum: teachers, data, theory, posteriors and exact errors."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from bayes_fl.inference import Inference as Inference, Model as Model, infer as infer
    from bayes_fl.likelihood import Likelihood as Likelihood
    from bayes_fl.model import (
        Architecture as Architecture,
        Network as Network,
        PlainPerceptron as PlainPerceptron,
        Stack as Stack,
    )
    from bayes_fl.posterior import (
        Posterior as Posterior,
        numpyro_model as numpyro_model,
        sample as sample,
    )
    from bayes_fl.studies.index import IndexProblem as IndexProblem
    from bayes_fl.tap import Tap as Tap, solve_tap as solve_tap
    from bayes_fl.teacher import (
        Instance as Instance,
        Problem as Problem,
        exact_error as exact_error,
        features_found as features_found,
        matched_overlaps as matched_overlaps,
        monte_carlo_error as monte_carlo_error,
    )
    from bayes_fl.theory import (
        NoTheoryError as NoTheoryError,
        Theory as Theory,
        solve_theory as solve_theory,
    )
    from bayes_fl.trained import (
        load_perceptron as load_perceptron,
        save_perceptron as save_perceptron,
    )
    from bayes_fl.utils import InputError as InputError, __version__ as __version__
    from bayes_fl.width import Width as Width, measure_width as measure_width
