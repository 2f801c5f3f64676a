"""`cluster` on simulated recordings, with nothing set: python benchmarks/point_molecules.py

The baseline is DBSCAN on the rows, with the parameters that score best on each field's answers.
"""

import itertools

import numpy as np
import pandas as pd
from point_recordings import LABELS, LAYOUTS, UNUSUAL_LABELS, binding, cluster_f1, recording

import napari_density as nd

# Seeds, none of which the method was developed on, and the precision in nm for each.
CONDITIONS = dict(zip(range(100, 105), (5, 7.5, 10, 12.5, 15), strict=True))
BASELINES = [nd.DBSCAN(*pair) for pair in itertools.product((25, 40, 60), (10, 25, 60, 120, 240))]
SEEN = ["frame", "x [nm]", "y [nm]"]


def scores(layout, label, seed):
    table = recording(layout, label, seed, precision=CONDITIONS[seed])
    clustered = table["truth"].any()
    result = nd.cluster(table[SEEN], chance_test=not clustered)
    found = {"layout": layout, "label": label}
    if not clustered:
        alarm = (result.table["p_value"] < 0.05).any()
        return found | {"no cluster": result.n_clusters == 0, "none significant": not alarm}
    fits = (method.fit(table[SEEN[1:]]).labels for method in BASELINES)
    found["F1"] = cluster_f1(table["truth"], result.labels)
    found["baseline"] = max(cluster_f1(table["truth"], labels) for labels in fits)
    if label in LABELS:
        table = recording(layout, label, seed, precision=CONDITIONS[seed], beads=3)
        result = nd.cluster(table[SEEN], chance_test=False)
        found["F1 with beads"] = cluster_f1(table["truth"], result.labels)
        found["3 beads counted"] = result.beads == 3
    return found


def molecules(labels, seeds):
    fields = pd.DataFrame(itertools.starmap(scores, itertools.product(LAYOUTS, labels, seeds)))
    measures = fields.set_index(["layout", "label"]).astype(float)
    for name in ("no cluster", "F1"):
        print(
            name, measures[name].dropna().groupby(level=[0, 1]).mean().unstack().round(2), sep="\n"
        )
    print(measures.mean().round(3).to_string(), flush=True)


def visits():
    print("Binding at 25 sites, 400 visits: sites, visits, mean and fitted dwell over the truth")
    for seed in CONDITIONS:
        table = binding(seed)
        result = nd.cluster(table.drop(columns="true_dwell"), chance_test=False)
        truth = table.groupby("track")["true_dwell"].first().mean()
        dwell = np.array([result.visits["dwell_frames"].mean(), result.dwell.time]) / truth
        # Tracks that end at a steady rate from their arrival on, as by bleaching.
        age = table.groupby("track").cumcount() - 8
        life = np.random.default_rng(seed).geometric(1 / 36, 400)[table["track"]]
        cut = nd.cluster(table[age < life].drop(columns="true_dwell"), chance_test=False).dwell
        print(
            f"  {result.n_clusters} {len(result.visits)} {dwell.round(3)}; "
            f"with {cut.censored / cut.visits:.0%} cut short {cut.time / truth:.3f}"
        )


if __name__ == "__main__":
    visits()
    molecules(LABELS, CONDITIONS)
    molecules(UNUSUAL_LABELS, [100, 103])
