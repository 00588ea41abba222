"""Phi of any state near a maximum, without the data. A state gives each candidate a row and a band, or none.

If the network's mean changes by f, the rows respond, and the misfit -|R|^2/(2N) becomes
-(|R|^2 - 2 f.R)/(2N) - |f|^2/(2T), with N in place of T for the part of f along R, which only rescales the forces
on the rows. The linear part is integrated exactly.
 Both depend on a state only through
sums over its candidates, and through the products of pairs of them. The derivation is our own.
"""

from typing import NamedTuple

from bayes_fl.numerics import Array


class Terms(NamedTuple):
    """One candidate's share of each sum. f and b are the changes of the nonlinear and the linear part."""

    entropy: Array  # the log of the prior's mass
    power: Array  # A^2
    error: Array  # the change of e from that of a free row
    reaction: Array  # of the Onsager term B
    fit: Array  # f.R
    size: Array  # |f|^2
    spread: Array  # the prior variance that is left to its linear part
    linear_fit: Array  # b.lambda, where lambda = X^T R/(d N)
    linear_size: Array  # |b|^2
    amplitude: Array  # of f along the candidate's function at the maximum
    linear_amplitude: Array  # of b along the candidate's direction


class Band(NamedTuple):
    """A candidate in one band, at unit readout. Its function there is h, and at the maximum it is H."""

    entropy: Array
    error: Array
    reaction: Array
    spread: Array
    along: Array  # (h - H).R
    across: Array  # (h - H).H
    apart: Array  # |h - H|^2
    slope: Array  # the length of its linear part
    readout_then: Array  # E A at the maximum
    slope_then: Array  # the length of its linear part there, readout included
    own: Array  # |H|^2
    on_hidden: Array  # H.R
    on_force: Array  # its direction times lambda


class Surrogate(NamedTuple):
    bands: Array  # (candidate, band, field of `Band`)
    readouts: Array  # of each row, and then 0 for none
    grams: Array  # (2, candidate, candidate): products of their functions and of their directions; 0 diagonal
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

    def terms(self, candidate: Array, row: Array, band: Array) -> Array:
        """`Terms` on a new first axis. A candidate's function changes by (A - E A) H + A (h - H)."""
        xp = self.bands.__array_namespace__()
        at, A = Band(*xp.moveaxis(self.bands[candidate, band], -1, 0)), self.readouts[row]
        step, shift = A - at.readout_then, A * at.slope - at.slope_then
        parts = Terms(
            entropy=at.entropy * (row < self.readouts.size - 1),
            power=A**2,
            error=A**2 * at.error,
            reaction=A**2 * at.reaction,
            fit=step * at.on_hidden + A * at.along,
            size=step**2 * at.own + 2 * step * A * at.across + A**2 * at.apart,
            spread=A**2 * at.spread,
            linear_fit=shift * at.on_force,
            linear_size=shift**2,
            amplitude=step + A * at.across / at.own,
            linear_amplitude=shift,
        )
        return xp.stack(xp.broadcast_arrays(*parts))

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
        misfit += sums.fit**2 / self.squares * (1 / cavity - 1 / total)
        scale, blur = self.cavity / cavity, total * self.d / self.n  # lambda falls as 1/N
        freed = scale * free - self.free_variance
        absorbed = sums.linear_size + 2 * freed * sums.linear_fit + freed**2 * self.force
        linear = scale * ((freed - self.free_variance) * self.force + 2 * sums.linear_fit)
        linear += (spread - absorbed) / (spread + blur) - xp.log1p(spread / blur)
        return sums.entropy + (self.d * linear - misfit) / 2
