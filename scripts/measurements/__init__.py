"""Every figure of the manual.

Each module has a function `measure(cache)`, and its docstring goes on the page.
"""

SECTIONS = {
    "The optimum": (
        "quickstart",
        "published",
        "intervals",
        "default_optimum",
        "step_bias",
        "tap_constants",
        "theory",
        "width",
        "excess",
        "likelihoods",
        "depth",
        "architectures",
    ),
    "Algorithms": (
        "student",
        "fresh",
        "adam",
        "default_adam",
        "tuning",
        "optimisers",
        "activations",
        "gamp_rie",
        "scaling",
    ),
    "Learning in time": ("phase_diagram", "one_pass", "emergence", "long_pass"),
    "Your own data": ("infer_speed", "infer_exponent", "tables", "real_data", "classifiers"),
    "Distillation": ("distil", "distil_transformer"),
    "The studies": ("hard_directions", "learning_rate", "giant_step", "beyond_kernels"),
    "Speed and memory": ("paper_speed", "features", "gradient", "memory", "accelerator"),
}
NAMES = [name for names in SECTIONS.values() for name in names]
ONLY_BY_NAME = {"accelerator", "tables", "distil_transformer"}  # most machines cannot make them
