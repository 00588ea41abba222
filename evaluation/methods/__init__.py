"""The three forms of method (estimators, samplers and analyses), and our own methods."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from evaluation.methods._analysis import Analysis
    from evaluation.methods._clock import Clock, unit_seconds
    from evaluation.methods._costs import fit_cost, full_batch_cost, moments_cost
    from evaluation.methods._estimator import Estimator, lookup, method_name
    from evaluation.methods._pass_file import PassFile, share_of_pass
    from evaluation.methods._registration import register
    from evaluation.methods._sampler import UNWEIGHED_LENGTH
    from evaluation.methods._score import directions_of, error_columns, mean_label, score
    from evaluation.methods._settings import spell_settings
