"""A `Problem`, the teacher and data that it draws, and distances from that teacher."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from bayes_fl.teacher._classes import CLASS_SCORES, class_scores, has_classes
    from bayes_fl.teacher._input_laws import InputLaw, inputs_of, with_inputs
    from bayes_fl.teacher._instances import (
        AnyProblem,
        Instance,
        Teacher,
        draw_instance,
        draw_rows,
        draw_samples,
        require_teacher,
        stream,
    )
    from bayes_fl.teacher._layers import layer_cosines, layer_overlaps
    from bayes_fl.teacher._metrics import (
        FOUND,
        FOUND_IN_DRAW,
        ErrorParts,
        best_overlaps,
        error_on,
        exact_error,
        features_found,
        found_mask,
        inputs_for_testing,
        match,
        matched_overlaps,
        mean_square,
        monte_carlo_error,
        predictions_on,
        split_error,
    )
    from bayes_fl.teacher._problem import (
        Problem,
        has_real_inputs,
        has_white_inputs,
        input_spectrum,
        is_plain,
        most_samples,
        require_network,
        require_plain,
        require_white_inputs,
    )
    from bayes_fl.teacher._stream import Stream
