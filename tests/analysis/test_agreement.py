import numpy as np
import pytest
import scores
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from napari_density.reports import agreement

labels = arrays(np.int32, 30, elements=st.integers(0, 4))


@given(labels, labels)
def test_object_f1_is_the_benchmarks_measure(first, second):
    assert agreement.object_f1(first, second) == pytest.approx(scores.object_f1(first, second))


def test_the_estimate_of_ami_for_many_clusters_is_close_to_the_exact_value(monkeypatch):
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 100, 20_000)
    found = np.where(rng.random(len(truth)) < 0.5, truth, rng.integers(0, 100, len(truth)))
    exact = agreement.scores(truth, found, objects=False)
    monkeypatch.setattr(agreement, "_MOST_EXACT_TERMS", 0)
    estimate = agreement.scores(truth, found, objects=False)["AMI"]
    assert 0 < abs(estimate - exact["AMI"]) < 0.002 < exact["NMI"] - exact["AMI"]
