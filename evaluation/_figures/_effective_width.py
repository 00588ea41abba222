"""k_c and the features found, against n."""

from evaluation._figures._canvas import Drawing, Results, add_legend, log_axes, panels, plot_means


def draw(results: Results) -> Drawing | None:
    families = [f for f in results.families() if f.theory or f.rows["features_found"].notna().any()]
    if not families:
        return None
    figure, each = panels(families)
    for ax, family in each:
        if family.theory:
            curve = family.theory["curve"]
            ax.step(curve["n"], curve["k_c"], where="mid", color="black", label="k_c (theory)")
            ax.step(curve["n"], curve["k_spinodal"], ":", where="mid", color="black", label="k_spinodal (theory)")
        for name, rows in family.rows.dropna(subset="features_found").groupby("name", sort=False):
            plot_means(ax, rows, "n", "features_found", str(name), **results.style(str(name)))
        ax.set(xlabel="samples n", ylabel="features")
        log_axes(ax, "x")
    add_legend(figure)
    caption = (
        "A feature is found when some unit's absolute cosine with it exceeds 0.7. A guided chain starts with "
        "k_c features, so its points do not measure k_c."
    )
    return Drawing(figure, "Effective width against n", caption)
