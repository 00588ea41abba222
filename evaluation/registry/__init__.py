"""What a method and a family of problems must offer, and the one list of all that exist."""

from evaluation.registry._registry import (
    Cost,
    Method,
    ProblemFamily,
    Registry,
    Settings,
    family_of,
    registry,
)
