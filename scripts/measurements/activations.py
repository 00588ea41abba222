"""Three activations.

The preset `activations` has two teachers at d = 40. The dashed line is the universal error, which
GAMP-RIE follows.

![Error against n for tanh, ReLU and GeLU](pictures/activations.png)
"""

from scripts.cache import Cache, preset
from scripts.figures import Figures, Target


def measure(cache: Cache) -> Figures:
    samplers = cache.sweep(preset("activations")).query("method == 'mclmc'")
    cache.publish("error", "activations")
    unconverged = samplers["converged"].eq(False).sum()
    return Figures(
        targets=[Target(f"Unconverged runs among the sampler's {len(samplers)}", unconverged, 0)]
    )
