"""The preset `beyond-kernels`."""

from evaluation.studies.beyond_kernels._registration import register
