"""A folder's report shows every file, flags the right ones, and takes names as text."""

from html.parser import HTMLParser
from urllib.parse import unquote

import numpy as np
import pytest
import tifffile
from label_images import discs
from scipy import ndimage

import napari_density as nd
from napari_density.batch.page import FileEntry, blur_width, plates_of, saturated_share

HOSTILE = "B1 <img src=x onerror=alert(1)> &amp; {{ 7 }}"


def well(seed, *, count=16, radius=7, blur=1.0, gain=1.0):
    """An image of 12 bits, and its labels."""
    rng = np.random.default_rng(seed)
    places = rng.permutation([(y, x) for y in range(14, 150, 26) for x in range(14, 150, 26)])
    labels = np.zeros((160, 160), np.uint16) + discs((160, 160), places[:count], radius)
    light = gain * np.append(0, rng.uniform(800, 1400, count))[labels]
    image = rng.poisson(100 + ndimage.gaussian_filter(light, blur)).clip(0, 4095)
    return image.astype(np.uint16), labels.astype(np.uint16)


class Page(HTMLParser):
    """The tags of a page, and the flags and the text of each file's card."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.cards, self.text = [], [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag == "figure":
            self.cards.append([dict(attributes).get("class", "").split()[1:], ""])

    def handle_data(self, data):
        self.text += data
        if self.cards:
            self.cards[-1][1] += data


@pytest.fixture(scope="module")
def plate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plate")
    (folder / "images").mkdir()
    (folder / "masks").mkdir()
    wells = {f"A{seed}": well(seed, count=14 + seed) for seed in range(7)} | {
        HOSTILE: well(7),
        "blurred": well(8, blur=3),
        "empty": well(9, count=0),
        "saturated": well(10, gain=3.3),
        "small": well(11, radius=4),
        "sparse": well(12, count=2),
    }
    for name, (image, labels) in wells.items():
        tifffile.imwrite(folder / "images" / f"{name}.tif", image)
        tifffile.imwrite(folder / "masks" / f"{name}.tif", labels)
    (folder / "images" / "torn.tif").write_bytes(b"II*\0")
    return folder


def measured(plate):
    gate = "big <i>: area > 1"
    nd.measure_files(plate / "images", plate / "out", plate / "masks" / "{name}.tif", gate=gate)
    return Page(plate / "out" / "report.html")


def test_each_fault_is_flagged_and_no_good_file_is(plate):
    flags = {text.strip().partition(".tif")[0]: kinds for kinds, text in measured(plate).cards}
    assert len(flags) == 14
    assert {name: kinds[0] for name, kinds in flags.items() if kinds} == {
        "blurred": "out-of-focus",
        "empty": "empty",
        "saturated": "saturated",
        "small": "unlike-the-rest",
        "sparse": "unlike-the-rest",
        "torn": "failed",
    }


def test_the_page_stands_alone_takes_names_as_text_and_survives_a_second_run(plate):
    page = measured(plate)
    sources = [attributes["src"] for _, attributes in page.tags if "src" in attributes]
    assert len(sources) == 13 and all(s.startswith("data:image/jpeg;base64,") for s in sources)
    assert not {"script", "link", "i"} & {tag for tag, _ in page.tags}
    assert HOSTILE in page.text and "big <i> (%): 100" in page.text
    assert measured(plate).text == page.text


def test_a_large_folder_holds_the_flagged_thumbnails_and_links_the_rest(plate, monkeypatch):
    monkeypatch.setattr("napari_density.batch.page._MOST_THUMBNAILS", 6)
    sources = [own["src"] for tag, own in measured(plate).tags if tag == "img"]
    linked = [unquote(source) for source in sources if not source.startswith("data:")]
    assert linked == [f"{name}_overlay.png" for name in [*(f"A{n}" for n in range(7)), HOSTILE]]
    assert len(sources) == 13 and all((plate / "out" / name).exists() for name in linked)


def test_the_methods_paragraph_names_version_method_parameters_and_citation(plate, tmp_path):
    images = [plate / "images" / f"A{index}.tif" for index in range(2)]
    nd.segment_files(images, tmp_path, "dbscan", diameter=7, ring=2, spacing=0.5, unit="um")
    methods = Page(tmp_path / "report.html").text.rpartition("Methods")[2]
    version = nd.Settings.load(tmp_path / "A0_settings.json").version
    for part in (
        f"napari-density {version}",
        "DBSCAN [1]",
        "diameter = 7 µm",
        "2 µm wide",
        "Ester",
    ):
        assert part in methods


def files_named(names):
    entry = {"noun": "object", "count": 1, "totals": {}}
    return [FileEntry(name, entry, "", {}) for name in names]


@pytest.mark.parametrize(
    "name",
    [
        "{row}{column}.tif",
        "Exp D3-Scene-{n:02}-P{site}-{row}{column:02}.czi",
        "plate.czi [{row}{column} P{site}]",
        "Well{row}{column:02}_ChannelDAPI_Seq{n:04}.nd2",
        "plate.zarr [{row}/{column}/{site}]",
        "{row} - {column:02}(fld {site}).tif",
        "day 2/{row}{column:02}/site{site}.tif",
    ],
)
def test_wells_are_found_in_names_as_microscopes_write_them(name):
    places = [(row, column, site) for row in "BC" for column in (2, 11) for site in (1, 2, 3)]
    names = [name.format(n=n, row=r, column=c, site=s) for n, (r, c, s) in enumerate(places)]
    (plate,) = plates_of(files_named([*names, "overview.tif"]))
    assert plate.wells == {places[n][:2]: [n, n + 1, n + 2] for n in range(0, 12, 3)}


def test_plates_stay_apart_and_other_names_give_no_map():
    names = [f"plate{plate}_{well}.tif" for plate in (1, 2) for well in ("A01", "A02")]
    assert [(plate.name, plate.wells["A", 2]) for plate in plates_of(files_named(names))] == [
        ("plate1", [1]),
        ("plate2", [3]),
    ]
    told = [
        file._replace(columns={"well": file.name[:3], "plate": file.name[4]})
        for file in files_named(["A01_x.tif", "A01_y.tif", "A02_x.tif", "A02_y.tif"])
    ]
    assert [(plate.name, plate.wells["A", 2]) for plate in plates_of(told)] == [
        ("x", [2]),
        ("y", [3]),
    ]
    assert not plates_of(files_named(["P1.tif", "P2.tif", "P3.tif"]))
    assert not plates_of(files_named(["H2AX 1.tif", "H2AX 2.tif", "B12 fed.tif"]))


def test_the_map_pools_the_objects_of_a_well_and_marks_a_failed_one(tmp_path):
    (tmp_path / "masks").mkdir()
    for name, count, radius in ("a1_s1", 2, 4), ("a1_s2", 6, 7), ("a2_s1", 5, 4), ("a3_s1", 1, 4):
        image, labels = well(0, count=count, radius=radius)
        tifffile.imwrite(tmp_path / f"{name}.tif", image)
        if name != "a3_s1":
            tifffile.imwrite(tmp_path / "masks" / f"{name}.tif", labels)
    batch = nd.measure_files(
        sorted(tmp_path.glob("*.tif")),
        tmp_path / "out",
        tmp_path / "masks" / "{name}.tif",
        pattern="{well}_s{site}.tif",
        gate="large: area > 100",
    )
    page = Page(batch.report)
    assert "objects per file 123 A 4 5 – large (%) 123 A 75 0 –" in " ".join(page.text.split())
    links = [own["href"] for tag, own in page.tags if tag == "a"][:3]
    assert links == ["#file-0", "#file-2", "#file-3"]
    assert [own.get("class") for tag, own in page.tags if tag == "td"][2] == "flagged"


def test_a_name_that_a_spreadsheet_would_run_is_itself_in_python(tmp_path):
    for name, count in ("+drug", 3), ("-drug", 0):
        tifffile.imwrite(tmp_path / f"{name}.tif", well(0, count=count)[1])
    batch = nd.measure_files(tmp_path, tmp_path / "out", "{folder}/{name}.tif")
    assert batch.table["file"].tolist() == ["+drug.tif"] * 3
    assert batch.table["area"].dtype == float
    assert "\n'+drug.tif," in batch.combined.read_text()


def test_a_folder_of_tables_has_a_report_too(tmp_path):
    rng = np.random.default_rng(0)
    for name in "ab":
        points = np.vstack([rng.normal(centre, 1, (40, 2)) for centre in (0, 30)])
        np.savetxt(tmp_path / f"{name}.csv", points, delimiter=",", header="x,y", comments="")
    nd.cluster_files(tmp_path, tmp_path / "out", nd.DBSCAN(2, 4))
    page = Page(tmp_path / "out" / "report.html")
    assert page.text.count("2 clusters") == 2 and "eps = 2" in page.text


@pytest.mark.parametrize("blur", [1, 2, 4])
@pytest.mark.parametrize("noise", [0, 0.1])
def test_the_blur_of_an_edge_is_measured_whatever_the_noise(blur, noise):
    edge = ndimage.gaussian_filter(1.0 * (np.indices((200, 200))[1] > 100), blur)
    edge += np.random.default_rng(0).normal(0, noise, edge.shape)
    assert blur_width(edge) == pytest.approx(blur, rel=0.15)


def test_white_glass_around_stained_objects_is_no_saturation():
    objects = discs() > 0
    stained = np.where(objects, np.random.default_rng(0).integers(50, 150, objects.shape), 255)
    assert saturated_share(stained[None], objects) == 0
    assert saturated_share(stained[None], ~objects) == 1
