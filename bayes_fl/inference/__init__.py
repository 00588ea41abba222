"""The posterior of a user's model on a user's data. Nothing here can reach a teacher."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from bayes_fl.inference._infer import infer
    from bayes_fl.inference._model import Model
    from bayes_fl.inference._pointwise import PRIOR_DRAWS, pointwise_groups, row_law
    from bayes_fl.inference._result import Inference
    from bayes_fl.inference.tables import read_data, read_new_rows
