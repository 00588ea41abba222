"""What a method and a family of problems must offer, and the one list of all that exist."""

from evaluation.registry._protocols import Cost, Method, ProblemFamily, Settings
from evaluation.registry._registry import Registry, family_of, registry
