"""Activations, readouts, networks and the student's `KnownModel`. Nothing here can reach a teacher."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from bayes_fl.model._activations import (
        ACTIVATIONS,
        Activation,
        ActivationLike,
        canonical_activation,
        coefficients_in,
        get_activation,
        is_built_in,
        spell,
    )
    from bayes_fl.model._close_pairs import Unit, decorrelation
    from bayes_fl.model._depth import canonical_inner
    from bayes_fl.model._expansion import Expansion, cosines, expand, inner, nonlinear_inner
    from bayes_fl.model._gradient import Gradient, Inner, fused_gradient, hidden_layer
    from bayes_fl.model._known_model import (
        KnownModel,
        Units,
        centring,
        join_layers,
        layer_shapes,
        split_layers,
        weight_count,
    )
    from bayes_fl.model._network import Network
    from bayes_fl.model._readouts import canonical_readout, power_exponent, readout_values
    from bayes_fl.model._refit import refit
    from bayes_fl.model._stack import AnyNetwork, Stack, as_stack, stacked
