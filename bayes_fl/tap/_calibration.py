"""TAP's constants that no derivation gives.

They were fitted to long chains, on teachers with seeds from 100. The measurement `tap_constants`
fits `MISSED` and `LEANING` again on other teachers, and one factor for all the standard errors.
"""

# TAP is an expansion in 1/d. Against chains on four teachers a size, its worst error was 25% at
# d = 10, 16% at d = 16, 9% at d = 24 and 2.4% at d = 34.
SMALLEST_D = 20

MISSED = 0.5  # nats of weight that lie off a candidate's ray
LEANING = 0.55  # the size of the correction for rows that hold nothing
LEANING_UNGUIDED = 0.25  # the share of it that remains without a linear part

# The standard errors of the approximation.
WITHIN_STATES = 0.5  # over sqrt(n), relative to the error
SMALL_D = 40  # below which that grows as 1/d
LOG_ODDS = 1.0  # nats, for each candidate
SHARED = 1.5  # nats, for all candidates together
UNSEEN = 0.8  # for states that no start reached, relative to the variance between those found
LEANING_ERROR = 0.5  # relative to that correction

# The departures from TAP's assumptions, from about 110 teachers with seven activations and d from
# 24 to 80.
TAILS = 0.2  # times the root of the residual's excess kurtosis
SMOOTH_SHARE = 0.12  # of the nonlinear power in high degrees, as in tanh(2z), which shows no bias
ROUGHNESS = 1.0  # times any further share, and the share of the error that is unlearned
COLLECTIVE = 20.0  # times the square of the amplified share of the error that is in doubt
# From about 130 further teachers, most with dense readouts and d from 24 to 50. The best fit was
# 90, but the misses have heavy tails. Long chains at d = 100 and 200 confirm the fall as 1/d.
CROWDING = 130.0
MOST_DEPARTURE = 0.05  # beyond which TAP's misses were too large and irregular for any interval
