"""Adam and SGD."""

from baselines.gradient._mini_batch import MiniBatch
from baselines.gradient._optimizers import Optimizer, adam, sgd, sgd_rate_share
from baselines.gradient._protocols import protocol_name
from bayes_fl.model import get_activation


class Adam(MiniBatch):
    __doc__ = f"A student network trained by Adam.\n{MiniBatch.__doc__}"

    def _optimizer(self) -> Optimizer:
        return adam


class SGD(MiniBatch):
    __doc__ = f"A student network trained by SGD with momentum.\n{MiniBatch.__doc__}"

    def _optimizer(self) -> Optimizer:
        return sgd

    def _usual_rate(self) -> float | None:
        # E s'^2 sets the largest stable rate.
        curvature = get_activation(self.activation).mean_square_derivative
        return min(1.0, 0.5 / curvature) if protocol_name(self.protocol) == "default" else None

    def _rate_share(self, batch: int) -> float:
        return sgd_rate_share(batch)
