"""What tables, figures and the page have in common: names, escaped text, means over seeds and their flags."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from evaluation.report.wording._digits import with_error
    from evaluation.report.wording._escaping import (
        as_typed,
        for_latex,
        for_markdown,
        literal,
        wrapped,
    )
    from evaluation.report.wording._estimates import (
        INSTANCE,
        carried_se,
        estimate,
        is_own_optimum,
        optimum_of,
    )
    from evaluation.report.wording._flags import PENDING, Flag, flag_text, flags
    from evaluation.report.wording._names import (
        display_names,
        instance_names,
        optimum_name,
        optimum_sources,
        optimum_words,
        problem_name,
        problem_title,
        varying_columns,
    )
    from evaluation.report.wording._phrases import (
        counted,
        first_few,
        listed,
        places,
        quoted,
        sizes_text,
        span,
    )
