"""From a trained network to a compact student: how many queries it needs, and how many units."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from evaluation.distillation._compression import Units, narrowed
    from evaluation.distillation._distil import distil
    from evaluation.distillation._forecast import forecast
    from evaluation.distillation._result import Distillation
    from evaluation.distillation._students import ADAM, BAYESIAN, Students
    from evaluation.distillation._task import LabelledRows, Task
