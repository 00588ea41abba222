"""Phi of any state near a maximum, without the data. A state says which row, if any, holds each feature.

If the network's mean changes by f, the rows respond, and the misfit -|R|^2/(2N) becomes
-(|R|^2 - 2 f.R)/(2N) - |f|^2/(2T). The linear part is integrated exactly. Both depend on a state only through
sums over its features, and through the products of pairs of them. The derivation is our own.
"""

from typing import NamedTuple

from bayes_fl.numerics import Array


class Terms(NamedTuple):
    """One feature's share of each sum. f and b are the changes of the nonlinear and the linear part."""

    entropy: Array  # the log of the prior's mass
    power: Array  # A^2
    error: Array  # the change of e from that of a free row
    reaction: Array  # of the Onsager term B
    fit: Array  # f.R
    size: Array  # |f|^2
    spread: Array  # the prior variance that is left to its linear part
    linear_fit: Array  # b.lambda, where lambda = X^T R/(d N)
    linear_size: Array  # |b|^2
    amplitude: Array  # of f along the feature's function at the maximum
    linear_amplitude: Array  # of b along the feature's direction


class Surrogate(NamedTuple):
    table: Array  # (feature, row, term); the last row stands for none
    grams: Array  # (2, feature, feature): products of the features' functions and of their directions; 0 diagonal
    n: Array
    d: Array
    noise_var: Array
    readout_power: Array
    nonlinear_power: Array  # g(1)
    free_slope: Array
    squares: Array  # |R|^2
    force: Array  # |lambda|^2
    free_variance: Array  # V_U at the maximum
    cavity: Array  # N at the maximum

    def variances(self, sums: Terms) -> tuple[Array, Array, Array, Array]:
        """T and N, V_U, and the prior variance V of the whole linear part."""
        xp = sums.power.__array_namespace__()
        error = xp.maximum(self.readout_power * self.nonlinear_power + sums.error, 0)
        free = xp.maximum(self.readout_power - sums.power, 0) * self.free_slope
        noise, spread = self.noise_var + error, free + sums.spread
        # T = noise + V/(1 + n V/(d T)) is a quadratic equation.
        signal = self.n / self.d * spread
        half = (noise + spread - signal) / 2
        root = xp.sqrt(half**2 + noise * signal)
        total = xp.where(half > 0, half + root, noise * signal / (root + xp.abs(half)))
        return total, self.noise_var + xp.maximum(error - sums.reaction, 0), free, spread

    def error(self, sums: Terms) -> Array:
        """T - D, without the subtraction."""
        total, _, _, spread = self.variances(sums)
        nonlinear = max(self.readout_power * self.nonlinear_power + sums.error, 0)
        return nonlinear + spread / (1 + self.n / self.d * spread / total)

    def free_entropy(self, sums: Terms) -> Array:
        """Phi, for `sums` whose two sizes include the products of pairs."""
        xp = sums.power.__array_namespace__()
        total, cavity, free, spread = self.variances(sums)
        misfit = (self.squares - 2 * sums.fit) / cavity + sums.size / total + self.n * xp.log(total)
        scale, blur = self.cavity / cavity, total * self.d / self.n  # lambda falls as 1/N
        freed = scale * free - self.free_variance
        absorbed = sums.linear_size + 2 * freed * sums.linear_fit + freed**2 * self.force
        linear = scale * ((freed - self.free_variance) * self.force + 2 * sums.linear_fit)
        linear += (spread - absorbed) / (spread + blur) - xp.log1p(spread / blur)
        return sums.entropy + (self.d * linear - misfit) / 2
