"""Adam at d = 200, k = 100, n = 40,000 beside the published runs: the paper's protocol, and our defaults by passes."""

import argparse

import evaluation

# Mean and standard deviation of 9 runs, by width, from the data released with arXiv:2605.10395.
PUBLISHED = {10: (0.00902, 0.00041), 20: (0.00766, 0.00065), 50: (0.01837, 0.00149)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", default="results/compare-adam")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    config = {
        "seeds": arguments.seeds,
        "figures": ["widths", "training"],
        "problem": {"d": 200, "k": 100, "n": 40_000, "noise_var": 0.01, "readout": "power:1", "rows": "orthogonal"},
        "methods": [
            {"name": "adam", "protocol": "paper", "width": list(PUBLISHED)},
            {"name": "adam", "epochs": [30, 100, 500], "width": list(PUBLISHED)},
        ],
    }
    table = evaluation.run(config, arguments.out, progress=True)
    for label, rows in table.groupby("label", sort=False):
        mean, deviation = PUBLISHED[rows["width"].iloc[0]]
        distances = ", ".join(f"{value:+.1f}" for value in (rows["error"] - mean) / deviation)
        print(
            f"{label:30}{rows['error'].mean():.5f} +- {rows['error'].sem():.5f}; "
            f"published {mean}; standard deviations from it: {distances}"
        )


if __name__ == "__main__":
    main()
