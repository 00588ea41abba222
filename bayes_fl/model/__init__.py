"""Architectures, networks, and what a student assumes of them. Nothing here draws a teacher."""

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
        needs_own_code,
        spell,
    )
    from bayes_fl.model._architecture import AnyArchitecture, Architecture, weight_names
    from bayes_fl.model._architecture_names import (
        ARCHITECTURES,
        PERCEPTRON,
        ArchitectureLike,
        canonical_architecture,
        get_architecture,
    )
    from bayes_fl.model._close_pairs import Unit, decorrelation
    from bayes_fl.model._ensemble import Ensemble, average
    from bayes_fl.model._expansion import Expansion, cosines, expand, inner, nonlinear_inner
    from bayes_fl.model._gradient import Gradient, Misfits, hidden_layer
    from bayes_fl.model._known_model import (
        GivenModel,
        KnownModel,
        KnownPerceptron,
        Layout,
        centring,
    )
    from bayes_fl.model._network import (
        WHITE_INPUTS,
        AnyNetwork,
        BoundArchitecture,
        InputLaw,
        Network,
        refit,
    )
    from bayes_fl.model._perceptron import (
        Perceptron,
        Weights,
        canonical_inner,
        hidden_layers,
        layer_shapes,
        weight_count,
    )
    from bayes_fl.model._plain_perceptron import (
        NO_ACTIVATION,
        PlainLayers,
        PlainPerceptron,
        layer_activations,
        layers_fit,
    )
    from bayes_fl.model._readouts import (
        canonical_readout,
        over_outputs,
        power_exponent,
        readout_values,
        strengths,
    )
    from bayes_fl.model._scaled_model import (
        Layers,
        ScaledLayers,
        ScaledModel,
        architecture_model,
        layers_model,
    )
    from bayes_fl.model._stack import Stack, stacked
    from bayes_fl.model._unit_sums import UNIT_SUMS, Attention, UnitSum, unit_sum
