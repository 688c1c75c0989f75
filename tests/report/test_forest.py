from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest

import epimend as em

LABELS = ["$x$ and $\\bad$", "A cohort with a very long name, " * 3, "<b>&", "Zürich", "E"]


@pytest.fixture(scope="module")
def result():
    estimates, se = [0.1, -0.4, 0.3, 0.6, -9], [0.1, 0.2, 0.3, 0.2, 20]
    return em.meta(estimates, se=se, studies=LABELS, ratio="Odds ratio")


def test_labels_stay_text_and_numbers_are_ratios(result, tmp_path):
    result.forest(tmp_path / "forest.svg")
    texts = set(ElementTree.parse(tmp_path / "forest.svg").getroot().itertext())
    pooled = "{:.2f} ({:.2f} to {:.2f})".format(*result.table(True).iloc[0, [0, 2, 3]])
    assert {LABELS[0], LABELS[2], "1.11 (0.91 to 1.34)", pooled} <= texts


def test_no_text_overlaps_or_leaves_the_page(result):
    figure = result.forest(title="A title that goes on " * 6)
    sheet, panel = figure.axes
    boxes = [text.get_window_extent() for text in sheet.texts if text.get_text()]
    for box in boxes:
        assert figure.bbox.contains(*box.min)
        assert figure.bbox.contains(*box.max)
    assert not any(a.overlaps(b) for a, b in combinations([*boxes, panel.bbox], 2))


def test_squares_show_estimates_and_weights_without_a_vague_study_setting_the_scale(result):
    panel, studies = result.forest().axes[1], result.studies()
    squares = panel.collections[0]
    np.testing.assert_allclose(squares.get_offsets()[:, 0], studies["estimate"])
    assert np.ptp(squares.get_sizes()[:4] / studies["weight"][:4]) < 1e-9
    assert -3 < panel.get_xlim()[0] < studies["ci_low"].iloc[1]


@pytest.mark.parametrize(("name", "magic"), [("f.PNG", b"\x89PNG"), ("f.pdf", b"%PDF")])
def test_the_name_chooses_the_format(tmp_path, name, magic):
    em.meta([2e-9], se=[1e-9]).forest(tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(magic)


@pytest.mark.parametrize(("name", "message"), [("f.doc", ".svg"), ("no/f.svg", "Cannot write")])
def test_an_impossible_file_is_explained(result, tmp_path, name, message):
    with pytest.raises(em.EpimendError, match=message):
        result.forest(tmp_path / name)
    assert not list(tmp_path.iterdir())
