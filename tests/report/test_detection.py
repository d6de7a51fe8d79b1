import numpy as np
import pytest

from modrec.classical.boxes import boxes_from
from modrec.report.detection import detection_scores
from modrec.signals.scenes import Scenes

LOW, HIGH, NONE = [0, 1, 0.1, 0.2], [0, 0.5, 0.6, 0.8], [-1] * 5


def test_average_precision_by_hand():
    truth = np.array([[[*LOW, 0], [*HIGH, 0]], [[*LOW, 0], [*HIGH, 1]], [NONE, NONE]])
    scenes = Scenes(np.empty(0), truth, np.array([[0, 10]] * 3))
    found = [
        np.array([[*LOW, 0, 0.9], [*LOW, 0, 0.8], [*HIGH, 0, 0.2]]),  # A hit, its double, a hit.
        np.array([[0, 0.2, 0.6, 0.8, 1, 0.9]]),  # Too short to count.
        np.array([[*LOW, 0, 0.1]]),
    ]
    scores = detection_scores(found, scenes)
    assert scores["by_class"] == pytest.approx({0: (1 + 2 / 3) / 3, 1: 0})
    assert scores["map"] == pytest.approx(5 / 18)
    assert scores["found_by_snr"] == {"0": 0.5, "10": 0}


def test_cells_that_see_one_signal_make_one_box_and_vote_on_its_class():
    cells = np.array(
        [
            [0, 0.9, 0.1, 0.2, 0.8, 0.6, 0.4],
            [0, 1.2, 0.1, 0.2, 0.8, 0.0, 1.0],
            [*HIGH, 0.5, 1, 0],
            [0.6, 1, 0.6, 0.8, 0.1, 1, 0],
        ]
    )
    expected = [[0, 0.95, 0.1, 0.2, 1, 0.56], [*HIGH, 0, 0.5]]
    np.testing.assert_allclose(boxes_from(cells, 0.25), expected)
