"""The posterior mean's misclassification rate and log loss, which are the least that any classifier can have."""

import jax
import numpy as np

from bayes_fl.model import AnyNetwork, KnownModel, as_stack
from bayes_fl.posterior._products import as_blocks, outputs
from bayes_fl.teacher import CLASS_SCORES, class_scores, inputs_for_testing

_DRAWS = 64  # over all chains


def optimal_class_scores(
    model: KnownModel, teacher: AnyNetwork, reservoir: np.ndarray, seed: int
) -> dict[str, float]:
    """Each with its standard error, on the test inputs that estimators are scored on.

    The mean of a few chains predicts worse than the exact one. The jackknife over the chains takes that excess off.
    """
    chains, length = reservoir.shape[:2]
    kept = np.unique(np.linspace(length - 1, 0, max(1, _DRAWS // chains)).round().astype(int))
    networks = [as_stack(model.network(draw)) for chain in reservoir for draw in chain[kept]]
    scores, sizes = [], []
    for X in inputs_for_testing(teacher, seed):
        with jax.enable_x64(False):
            blocks = as_blocks(X, np.dtype(np.float32))
            f = np.array([outputs(network, blocks)[: len(X)] for network in networks]).reshape(
                chains, kept.size, -1
            )
        true = teacher.predict(X)
        scores.append(
            [list(class_scores(mean, true).values()) for mean in _means_without_each(model, f)]
        )
        sizes.append(len(X))
    whole, *parts = np.average(scores, axis=0, weights=sizes)
    pseudo_values = chains * whole - (chains - 1) * np.array(parts)
    of_inputs = np.var(np.array(scores)[:, 0], axis=0) / max(1, len(scores) - 1)
    ses = np.sqrt(pseudo_values.var(axis=0, ddof=1) / chains + of_inputs)
    found = dict(zip(CLASS_SCORES, pseudo_values.mean(axis=0).tolist(), strict=True))
    return found | {f"{name}_se": float(se) for name, se in zip(CLASS_SCORES, ses, strict=True)}


def _means_without_each(model: KnownModel, f: np.ndarray) -> np.ndarray:
    """E[y | x] by all chains, and then by all but each one, from outputs of shape (chain, draw, input).

    So few draws can all be sure of the wrong class, which would make the log loss huge. One more draw, whose noise
    includes their scatter, keeps the tails as they are.
    """
    means = model.likelihood.mean(f, model.noise_var).sum(axis=1)
    width = np.sqrt(1 + f.var(axis=(0, 1)) / model.noise_var)
    total = means.sum(axis=0) + model.likelihood.mean(f.mean(axis=(0, 1)) / width, model.noise_var)
    chains, draws = f.shape[:2]
    return np.vstack([total / (chains * draws + 1), (total - means) / ((chains - 1) * draws + 1)])
