import numpy as np
import pytest
import torch
from pydantic import ValidationError
from safetensors.torch import save_file

from modrec.errors import InputError, ModrecError
from modrec.features.images.diagrams import count_points
from modrec.models import library
from modrec.models.factory import make_network
from modrec.models.settings import ModelSettings
from modrec.models.vlcmnet import Equaliser, SoftConstellation


def network(height=16, channels=1, **model):
    settings = ModelSettings(**model)
    return make_network(settings, classes=3, length=16, seed=0, channels=channels, height=height)


@pytest.fixture(scope="module")
def squeezenet():
    torch.manual_seed(0)
    return library.models.squeezenet1_1().eval()


# torchvision's documented totals, less its classifiers.
@pytest.mark.parametrize(
    ("name", "side", "weights"),
    [
        ("alexnet", 63, 61_100_840 - 58_631_144),
        ("vgg16", 32, 138_357_544 - 123_642_856),
        ("vgg19", 32, 143_667_240 - 123_642_856),
        ("inception", 75, 27_161_264 - 3_326_696 - 2_049_000),
        ("squeezenet", 32, 1_235_496 - 513_000),
    ],
)
def test_library_networks_have_all_their_convolutions(name, side, weights):
    made = network(library={"name": name, "side": side}).eval()
    assert sum(p.numel() for p in made.library.parameters()) == weights
    with torch.no_grad():
        logits = made(torch.randn(2, 1, 16, 16))
    assert logits.isfinite().all()
    assert not torch.equal(logits[0], logits[1])


@pytest.mark.parametrize("suffix", [".pth", ".safetensors"])
def test_weights_from_a_file_give_torchvisions_features_and_can_stay(squeezenet, tmp_path, suffix):
    path = tmp_path / f"weights{suffix}"
    (torch.save if suffix == ".pth" else save_file)(squeezenet.state_dict(), path)
    made = network(library={"name": "squeezenet", "side": 40, "weights": path, "frozen": True})
    x = torch.randn(2, 3, 40, 40)
    torch.testing.assert_close(made.train().library(x), squeezenet.features(x))
    assert not any(p.requires_grad for p in made.library.parameters())
    with pytest.raises(InputError, match=r"has no features\.0\.weight of shape \(64, 3, 11, 11\)"):
        network(library={"name": "alexnet", "weights": path})


@pytest.mark.parametrize("suffix", [".pth", ".safetensors"])
def test_weights_cut_short_or_replaced_by_a_web_page_are_refused(squeezenet, tmp_path, suffix):
    path = tmp_path / f"weights{suffix}"
    (torch.save if suffix == ".pth" else save_file)(squeezenet.state_dict(), path)
    for contents in (path.read_bytes()[:100_000], b"", b"<html>Not found</html>"):
        path.write_bytes(contents)
        with pytest.raises(InputError, match="it is damaged"):
            network(library={"name": "squeezenet", "weights": path})


def test_weights_that_would_run_code_are_refused(tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    torch.save({"features.0.weight": Touch()}, tmp_path / "weights.pth")
    with pytest.raises(InputError, match="damaged, or holds more than tensors"):
        network(library={"name": "squeezenet", "weights": tmp_path / "weights.pth"})
    assert not (tmp_path / "ran").exists()


def test_a_failed_download_is_an_error_and_not_random_weights(monkeypatch):
    def offline(*arguments, **options):
        raise OSError("no route")

    monkeypatch.setattr(library.models.WeightsEnum, "get_state_dict", offline)
    with pytest.raises(ModrecError, match=r"could not be downloaded \(no route\)"):
        network(library={"name": "squeezenet", "pretrained": True})


def test_the_soft_constellation_is_the_hard_one_for_points_at_pixels_centres():
    points = np.array([[0.2 + 1.4j, -0.2 + 0.2j, -0.2 + 0.2j, 1.0 - 1.0j]], np.complex64)
    points /= np.sqrt(np.mean(abs(points) ** 2))
    x = torch.from_numpy(np.stack([points.real, points.imag], axis=1))
    counts = ((SoftConstellation(10)(x)[:, 0] + 1) ** 2 - 1) * 4 / 100
    np.testing.assert_allclose(counts, count_points(points, 10, 2), atol=0.2)


def test_the_equaliser_starts_by_changing_nothing_and_is_causal():
    equaliser, x = Equaliser(8), torch.randn(2, 2, 80)
    torch.testing.assert_close(equaliser(x), x)
    torch.nn.init.normal_(equaliser.correction.weight)
    changed = x.clone()
    changed[:, :, 40] += 3
    moved = (equaliser(changed) - equaliser(x)).abs().sum((0, 1))
    assert not moved[:40].any()
    assert moved[40:60].all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bigru": {}}, "it takes sequences, and frontend.host gives images"),
        ({"layers": [{"channels": 4, "kind": "histograms"}]}, "it takes sequences"),
        ({"detector": {}, "height": None}, "it takes images"),
        ({"detector": {}, "height": 18}, "do not tile images of 18 by 16"),
        ({"vlcmnet": {}, "height": None, "channels": 4}, "it takes I and Q"),
        ({"library": {"name": "vgg16"}, "channels": 2}, "1 or 3 channels, not 2"),
        ({"layers": [{"channels": 4, "pool": 8}], "height": 4}, "leaves no samples"),
    ],
)
def test_a_network_that_does_not_fit_its_front_end_says_so(arguments, message):
    with pytest.raises(InputError, match=message):
        network(**arguments)


def test_settings_that_would_be_ignored_are_refused():
    with pytest.raises(ValidationError, match="a `library` has no `layers`"):
        ModelSettings(library={"name": "vgg16"}, layers=[{"channels": 4}])
    with pytest.raises(ValidationError, match="`frozen` would keep random weights"):
        ModelSettings(library={"name": "vgg16", "frozen": True})
