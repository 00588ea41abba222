"""TAP's constants that no derivation gives. They were fitted to long chains, on teachers with seeds from 100.

`scripts.calibrate_tap` fits the first two again on other teachers, and one factor for all the standard errors.
"""

MISSED = 0.5  # nats of weight that lie off a candidate's ray
LEANING = 0.55  # the size of the correction for rows that hold nothing
LEANING_UNGUIDED = 0.25  # the share of it that remains without a linear part

# The standard errors of the approximation.
WITHIN_STATES = 0.5  # over sqrt(n), relative to the error
SMALL_D = 40  # below which that grows as 1/d
LOG_ODDS = 1.0  # nats, for each candidate
SHARED = 1.5  # nats, for all candidates together
UNSEEN = 0.8  # for states that no start reached, relative to the variance between those that were found
LEANING_ERROR = 0.5  # relative to that correction
