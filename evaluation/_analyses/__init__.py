"""The registry of analyses: cells that fit no predictor, and may use the teacher or the theory.

Each is a frozen dataclass of its settings, with `check(problem)`, `solve(problem)` and `seconds(d, k, n)`.
"""

ANALYSES = {
    "width": "evaluation._analyses._width:Width",
    "first-hit": "evaluation._analyses._first_hit:FirstHit",
    "overlap-theory": "evaluation._analyses._theories:OverlapTheory",
    "dmft": "evaluation._analyses._theories:Dmft",
    "descent-threshold": "evaluation._analyses._theories:DescentThreshold",
    "giant-step-theory": "evaluation._analyses._theories:GiantStepTheory",
    "population": "evaluation._analyses._theories:Population",
}
