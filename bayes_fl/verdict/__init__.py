"""Whether a result can be quoted: the one verdict of the samplers, TAP and the measured width."""

from bayes_fl.verdict._checks import CHECKS, Check
from bayes_fl.verdict._verdict import Finding, Verdict
