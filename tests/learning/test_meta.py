import numpy as np
import pytest
import torch
from torch import nn

from modrec.emulator.statistics import stored_statistics
from modrec.errors import InputError
from modrec.flow.recipe_files import load_recipe
from modrec.flow.run import run
from modrec.intnet.modelfile import read_model
from modrec.learning import meta as meta_module
from modrec.learning.meta import Learner, meta_train
from modrec.learning.meta_settings import MetaSettings
from modrec.learning.meta_tasks import Tasks
from modrec.models.factory import make_network
from modrec.training import loop

SIGNALS = {"preset": "vlc-formats", "length": 64}


def trained(checkpoint=None, seed=0, **changes):
    changes = {"meta.signals.length": 256, "train.epochs": 2, "meta.tasks_per_epoch": 4, **changes}
    recipe = load_recipe("pgml", changes)
    front_end = recipe.frontend.for_length(256)
    network = make_network(recipe.model, classes=5, length=16, channels=8, seed=0)
    return meta_train(
        network, front_end, recipe.meta, recipe.train, seed=seed, checkpoint=checkpoint
    )


@pytest.mark.parametrize("head", ["means", "zero"])
def test_the_outer_gradient_goes_through_the_inner_steps(head, monkeypatch):
    monkeypatch.setattr(meta_module, "_LONGEST_GRADIENT", 1e9)
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 7)).double()
    x, y, weight = torch.randn(8, 3).double(), torch.tensor([0, 1, 0, 1]), network[0].weight
    task = {"method": "maml", "ways": 2, "shots": 2, "queries": 2, "inner_rate": 0.5, "head": head}

    def loss(first_order=False):
        settings = MetaSettings(signals=SIGNALS, first_order=first_order, **task)
        return nn.functional.cross_entropy(Learner(network, settings, x, 1)(x), y)

    exact, rough = (torch.autograd.grad(loss(order), weight)[0][0, 0] for order in (False, True))
    before = loss().item()
    weight.data[0, 0] += 1e-7
    assert exact.item() == pytest.approx((loss().item() - before) / 1e-7, rel=1e-4)
    assert rough.item() != pytest.approx(exact.item(), rel=1e-2)


def test_a_query_gets_no_help_from_the_others():
    learner, x = trained()[0].train(), torch.rand(50, 8, 16)
    assert torch.allclose(learner(x)[0], learner(torch.cat([x[:26], 9 * x[26:]]))[0], atol=1e-4)


@pytest.mark.parametrize(("method", "early"), [("pgml", 5), ("maml", 15)])
def test_pgml_starts_with_the_lowest_orders_undistorted(method, early, monkeypatch):
    tasks = Tasks(MetaSettings(signals=SIGNALS, method=method, tasks_per_epoch=20), seed=0)
    seen, read = [], tasks.frames.read
    monkeypatch.setitem(vars(tasks.frames), "read", lambda rows: read(seen.append(rows) or rows))

    def classes(epoch):
        seen.clear()
        frames, labels = next(iter([*tasks.epoch(epoch, 1000, rank=0)]))
        rows = seen[0].ravel()
        assert len(set(zip(labels, tasks.frames.y[rows], tasks.frames.snr[rows], strict=True))) == 5
        assert len(set(rows)) == 50
        names = {tasks.frames.classes[label] for label in tasks.frames.y[np.ravel(seen)]}
        return names, np.allclose(frames, read(rows), atol=1e-4)

    (first, clean), (last, still_clean) = classes(0), classes(500)
    assert (len(first), len(last), clean, still_clean) == (early, 15, method == "pgml", False)
    assert {"OOK", "BPSK", "QPSK", "4QAM", "4ASK"} <= first


def test_meta_training_teaches_it_to_learn():
    changes = {"meta.head": "zero", "meta.inner_rate": 0.05, "meta.tasks_per_epoch": 30}
    rates = ({"train.learning_rate": 1e-9, "train.epochs": 1, "meta.tasks_per_epoch": 1}, {})
    before, after = (trained(**changes | rate)[1][-1]["validation_accuracy"] for rate in rates)
    assert after > before + 0.03


def test_it_resumes_at_its_place_in_the_curriculum(tmp_path, monkeypatch):
    whole, finite, steps = trained()[0], loop._finite, iter(range(6))

    def stopping(loss):
        if next(steps) == 5:
            raise KeyboardInterrupt
        return finite(loss)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "_finite", stopping)
        trained(tmp_path / "checkpoint")
    torch.testing.assert_close(trained(tmp_path / "checkpoint")[0].state_dict(), whole.state_dict())


def test_a_recipe_gives_an_exact_model_of_formats_that_it_was_shown_five_times(tmp_path):
    changes = {
        "signals.classes": ["4QAM", "4ASK", "8PSK"],
        "data.frames_per_epoch": 15,
        "data.test_frames": 150,
        "meta.tasks_per_epoch": 10,
        "train.epochs": 1,
        "verify.frames": 20,
    }
    results = run(load_recipe("pgml", changes), tmp_path, until="verify")
    assert results["verify"]["agree"]
    assert results["verify"]["test"]["accuracy"] > 0.95
    assert tuple(stored_statistics(read_model(tmp_path))) == ("4QAM", "4ASK", "8PSK")
    other = run(load_recipe("pgml", changes | {"meta.method": "maml"}), tmp_path, until="train")
    assert other["train"]["history"] != results["train"]["history"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"meta.ways": 11}, "10 classes; lower `ways`"),
        ({"train.optimizer": "ridge"}, "not by ridge"),
        ({"meta.signals.length": 64}, "set meta.signals.length to the data's 256"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        trained(**changes)
