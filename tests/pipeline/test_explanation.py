import numpy as np
import pytest
from made_up import blobs, discs
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import napari_density as nd
from napari_density.methods import METHODS
from napari_density.reports import explanation

PICTURES = {
    "meanshift": ("Clusters against bandwidth", "bandwidth"),
    "dbscan": ("k-distance", "eps"),
    "hdbscan": ("Condensed tree", "selection_distance"),
    "dwgdpc": ("Decision graph", "n_clusters"),
    "dpc": ("Decision graph", "n_clusters"),
    "quickshift": ("Decision graph", "max_distance"),
    "fastdec": ("Decision graph", "n_clusters"),
    "denclue": ("Clusters against bandwidth", "bandwidth"),
    "optics": ("Reachability", "eps"),
    "agnes": ("Dendrogram", "n_clusters"),
    "medoidshift": ("Clusters against bandwidth", "bandwidth"),
    **dict.fromkeys(
        ["quickdsc", "finch", "snndpc", "diana", "birch", "rock"], ("Decision graph", "n_clusters")
    ),
}
PLOTTED = [name for name, kind in METHODS.items() if kind().charts]


def at(axes, across, up):
    """The axes and the data's coordinates of a click at these shares of their width and height."""
    return axes, *axes.transData.inverted().transform(axes.transAxes.transform((across, up)))


@pytest.mark.parametrize("name", PLOTTED)
def test_each_method_has_its_image_and_any_click_gives_valid_parameters(name):
    explained = nd.explain(blobs(noise=40), name)
    figure, (title, parameter) = explained.figure(), PICTURES[name]
    assert figure.axes[0].get_title("left") == title
    assert list(explained.click(*at(figure.axes[0], 0.5, 0.5))) == [parameter]
    for axes in figure.axes:
        for place in (0.001, 0.999):
            marked = explained.marking(explained.click(*at(axes, place, place)))
    assert marked.figure(figure=figure).axes


@pytest.mark.parametrize("name", ["meanshift", "dbscan", "hdbscan", "dwgdpc"])
def test_images_have_them_too(name):
    explained = nd.explain(discs()[0], name, spacing=0.5, unit="um")
    axes = explained.figure().axes[0]
    assert axes.get_title("left") == PICTURES[name][0]
    changes = explained.click(*at(axes, 0.5, 0.5))
    result = nd.segment(discs()[0], METHODS[name](**changes), spacing=0.5, unit="um")
    assert changes.items() <= result.settings.resolved.items()


def test_a_run_finds_the_clusters_that_the_clicked_cell_shows():
    points = blobs(noise=200)
    explained = nd.explain(points, nd.DBSCAN(4, 8))
    axes = explained.figure().axes[1]
    for text in axes.texts[::5]:
        x, y = text.get_position()
        method = nd.DBSCAN(**explained.click(axes, 1.05 * x, 0.95 * y))
        assert method.fit(points[["y", "x"]]).n_clusters == int(text.get_text())


def test_the_map_is_bright_where_the_clusters_stand_and_blank_where_there_are_none():
    grid = nd.explain(blobs(), nd.DBSCAN(5, 30)).charts[1].grid
    assert grid.agreement[0, -1] > 0.99 and grid.clusters[0, -1] == 4
    assert np.isnan(grid.agreement[-1, 0]) and grid.clusters[-1, 0] == 0


@pytest.mark.parametrize("name", ["dpc", "dwgdpc"])
def test_a_click_on_a_candidate_takes_it_and_those_above(name):
    explained = nd.explain(blobs(), name)
    graph, (dots, ranks) = explained.charts[0].graph, explained.figure().axes
    assert explained.click(dots, graph.x[3], graph.y[3]) == {"n_clusters": 4}
    assert explained.click(ranks, 3.2, 1) == {"n_clusters": 3}


def test_a_click_cuts_the_dendrogram_at_its_height():
    explained = nd.explain(np.array([0.0, 1, 10, 11, 30]), nd.AGNES(linkage="single"))
    axes = explained.figure().axes[0]
    cuts = [explained.click(axes, 0, height)["n_clusters"] for height in (20, 12, 5, 0.5)]
    assert cuts == [1, 2, 3, 5]


def test_a_click_beside_the_plots_changes_nothing():
    explained = nd.explain(blobs(), nd.DBSCAN(4, 8))
    colour_bar = explained.figure().axes[2]
    assert explained.click(None, None, None) == explained.click(colour_bar, 0.5, 0.5) == {}


def test_a_narrow_figure_stacks_its_plots_in_the_themes_colours():
    theme, figure = nd.Theme("#262930", "#f0f1f2"), Figure((3.3, 4.6))
    explained = nd.explain(blobs(), "hdbscan")
    explained.figure(theme, figure)
    assert explained.figure(theme, figure) is figure
    assert [axes.get_subplotspec().colspan for axes in figure.axes] == [range(1)] * 2
    for axes in figure.axes:
        assert to_hex(axes.get_facecolor()) == to_hex(figure.get_facecolor()) == theme.background
        assert to_hex(axes.yaxis.label.get_color()) == theme.text


def test_many_points_are_explained_by_a_patch_as_dense_as_they_are(monkeypatch):
    points = np.random.default_rng(0).uniform(0, 100, (8000, 2))
    whole = nd.explain(points, nd.DBSCAN(2, 10)).charts[0].distances
    monkeypatch.setattr(explanation, "_MOST_POINTS", 2000)
    explained = nd.explain(points, nd.DBSCAN(2, 10))
    assert "patch" in explained.notes[-1]
    assert np.median(explained.charts[0].distances) == pytest.approx(np.median(whole), rel=0.05)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", PLOTTED)
def test_a_pile_of_equal_points_is_drawn(name):
    assert nd.explain(np.ones((30, 2)), name).figure().axes


def test_an_empty_image_is_refused():
    with pytest.raises(nd.InputError, match="nothing to plot"):
        nd.explain(np.zeros((40, 40)))


def test_on_an_image_the_mark_is_at_the_number_of_objects_that_a_run_finds():
    image = discs()[0]
    found = nd.segment(image, nd.DWGDPC()).n_clusters
    assert nd.explain(image, nd.DWGDPC()).method.n_clusters == found > 2
    assert nd.explain(image, nd.DWGDPC(n_clusters=2)).method.n_clusters == 2
