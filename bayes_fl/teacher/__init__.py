"""A `Problem`, the teacher and data that it draws, and distances from that teacher."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from bayes_fl.teacher._errors import (
        CLASS_SCORES,
        ErrorParts,
        class_scores,
        error_on,
        exact_error,
        has_classes,
        has_exact_errors,
        has_matrix_errors,
        inputs_for_testing,
        is_exact,
        mean_square,
        monte_carlo_error,
        predictions_on,
        split_error,
    )
    from bayes_fl.teacher._given import TRAINED
    from bayes_fl.teacher._instances import (
        AnyProblem,
        Instance,
        Stream,
        Teacher,
        draw_instance,
        draw_rows,
        draw_samples,
        input_shape_of,
        inputs_of,
        require_teacher,
        stream,
    )
    from bayes_fl.teacher._overlaps import (
        FOUND,
        FOUND_IN_DRAW,
        best_overlaps,
        features_found,
        found_mask,
        layer_cosines,
        layer_overlaps,
        match,
        matched_overlaps,
    )
    from bayes_fl.teacher._problem import (
        Problem,
        has_real_inputs,
        has_white_inputs,
        input_spectrum,
        most_samples,
    )
    from bayes_fl.teacher._requirements import (
        is_plain,
        require_drawn,
        require_network,
        require_plain,
        require_white_inputs,
    )
