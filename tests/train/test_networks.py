import numpy as np
import pytest
import torch
from torch.nn import functional as F

from edge_uatr import UatrError
from edge_uatr.model.runtime import Network
from edge_uatr.train.examples import Batch
from edge_uatr.train.export import export
from edge_uatr.train.nets.depthwise import Depthwise
from edge_uatr.train.nets.lhknet import LHKNet
from edge_uatr.train.nets.shufflefac import ShuffleFAC
from edge_uatr.train.optimiser import Muon
from edge_uatr.train.recipes import RECIPES
from edge_uatr.train.regularise import regularised


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def lived_in(net, frames):
    """With weights and statistics that are nowhere near their defaults, and spectrograms that made them so."""
    log_mels = 3 * torch.randn(16, 128, 1) + 2 * torch.randn(16, 128, frames)
    for module in net.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum, module.weight.data, module.bias.data = (
                1,
                *(0.5 + 0.5 * torch.randn(2, module.num_features)),
            )
        if hasattr(module, "position"):
            module.position.data.normal_()
    net.train()(log_mels[:, None])
    return net.eval(), log_mels.numpy()


@pytest.mark.parametrize(("gamma", "parameters"), [(8, 11_615), (16, 39_031), (32, 142_823), (64, 546_247)])
def test_shufflefac_has_the_papers_parameters(gamma, parameters):
    assert ShuffleFAC(4, gamma).count_parameters() == parameters


def test_shufflefac_computes_what_the_paper_draws():
    net, log_mels = lived_in(ShuffleFAC(4), 24)
    x = torch.tensor(log_mels)[:, None]
    for index, stage in enumerate(net.stages):
        x = x + torch.sigmoid(stage.aware.gate(x.mean(dim=3)))[..., None] * stage.aware.position[:, None]
        x = (
            stage.conv.expand(F.channel_shuffle(stage.conv.depthwise(stage.conv.squeeze(x)), 2))
            if index
            else stage.conv(x)
        )
        x = F.avg_pool2d(stage.norm(F.relu(x)), (2, 2) if index < 2 else (2, 1))
    assert x.shape[1:] == (128, 1, 6)
    torch.testing.assert_close(net.logits(log_mels), net.head(x.mean(dim=(2, 3))), atol=1e-3, rtol=0)


def test_the_folded_graph_gives_the_networks_logits(monkeypatch):
    monkeypatch.setattr("edge_uatr.train.nets.graph.Graph.int8", lambda graph, weight: graph.node("Identity", weight))
    net, log_mels = lived_in(ShuffleFAC(5), 24)
    network = Network(net.to_onnx(log_mels).SerializeToString())
    np.testing.assert_allclose([network.logits(log_mel) for log_mel in log_mels], net.logits(log_mels), atol=1e-3)


def test_an_export_that_changes_clear_answers_is_refused(monkeypatch):
    net, log_mels = lived_in(ShuffleFAC(5), 24)
    net.head.weight.data *= 30
    batch = Batch(log_mels, None, None)
    windows = type("Windows", (), {"batches": lambda *_: [batch]})()
    monkeypatch.setattr(
        "edge_uatr.train.nets.graph.Graph.int8", lambda graph, weight: graph.node("Identity", weight.flip(0))
    )
    with pytest.raises(UatrError, match="clear answers"):
        export(net, batch, windows)


def test_lhknet_has_the_papers_size_within_five_percent():
    net = LHKNet(4)
    assert net.count_parameters() == pytest.approx(0.82e6, rel=0.05)
    assert 2 * net.macs(128) == pytest.approx(0.38e9, rel=0.05)


def test_lhknet_trains_in_three_phases():
    net, x = LHKNet(4), torch.randn(2, 1, 128, 128)
    phases = []
    for epoch in (2, 20, 100):
        net.zero_grad()
        losses = net.losses(x, lambda logits: F.cross_entropy(logits, torch.tensor([0, 1])), epoch / 200)
        sum(losses.values()).backward()
        phases.append(
            (len(losses), net.select[0].weight.grad is not None, net.branches[0].head.weight.grad is not None)
        )
    assert phases == [(1, True, False), (3, False, True), (3, True, True)]
    torch.testing.assert_close(net.trace(x).selection.sum(dim=1), torch.ones(2, 192))


def test_lhknets_loss_is_the_papers_sum():
    """The main loss, the mean of the branches' own, and 0.1 of the cosines between the three pairs of branches."""
    net, log_mels = lived_in(LHKNet(4), 128)
    x, truth = torch.tensor(log_mels[:3, None]), torch.tensor([0, 1, 3])

    def cross_entropy(logits):
        return (logits.logsumexp(dim=1) - logits[range(3), truth]).mean()

    maps = [branch(F.avg_pool2d(x, (1, 2))).features for branch in net.branches]
    own = [
        branch.head(F.adaptive_avg_pool2d(m, (8, 1)).flatten(1)) for branch, m in zip(net.branches, maps, strict=True)
    ]
    a, b, c = (F.normalize(m.mean(dim=(2, 3))) for m in maps)
    expected = {
        "main": cross_entropy(net(x)),
        "auxiliary": sum(map(cross_entropy, own)) / 3,
        "diversity": 0.1 * (a * b + a * c + b * c).sum(dim=1).mean(),
    }
    torch.testing.assert_close(net.losses(x, lambda logits: F.cross_entropy(logits, truth), 0.5), expected)


@pytest.mark.parametrize("ablation", [{"kernels": [5]}, {"tfa": False, "askf": False, "main_loss_only": True}])
def test_the_ablations_export_too(ablation):
    net, log_mels = lived_in(LHKNet(4, **ablation), 128)
    assert net.count_parameters() < LHKNet(4).count_parameters()
    assert list(net.losses(torch.tensor(log_mels[:2, None]), torch.sum, 0.9)) == ["main"]
    network = Network(net.to_onnx(log_mels).SerializeToString())
    np.testing.assert_allclose([network.logits(log_mel) for log_mel in log_mels], net.logits(log_mels), atol=0.1)


@pytest.mark.parametrize(("kernel", "stride"), [(3, (1, 1)), (5, (1, 2)), (7, (2, 2))])
def test_the_fast_depthwise_gradients_are_torchs_own(kernel, stride):
    conv, x = Depthwise(6, kernel, stride), torch.randn(3, 6, 12, 8, requires_grad=True)
    fast, plain = (torch.autograd.grad(conv.train(mode)(x).sin().sum(), [x, conv.weight]) for mode in (True, False))
    torch.testing.assert_close(fast, plain, atol=1e-4, rtol=1e-4)


def test_only_lhknets_paper_masks_mixes_and_smooths():
    rng = np.random.default_rng(1)
    batch = Batch(rng.standard_normal((8, 128, 128), np.float32), np.eye(4, dtype=np.float32).repeat(2, 0), np.ones(8))
    changed = regularised(batch, RECIPES["lhknet", "paper"], rng)
    np.testing.assert_allclose(changed.targets.sum(axis=1), 1, atol=1e-6)
    assert changed.targets.min() == pytest.approx(0.025)
    assert changed.log_mels.std() < 0.95
    np.testing.assert_equal(tuple(regularised(batch, RECIPES["shufflefac", "paper"], rng)), tuple(batch))


@pytest.mark.parametrize("shape", [(16, 40), (40, 16)])
def test_muon_steps_as_torchs_own_does(shape):
    torch.manual_seed(0)
    start = torch.randn(shape)
    ours, theirs = start.clone(), start.clone()
    optimisers = (
        Muon([ours], {"lr": 0.01, "weight_decay": 0.1}),
        torch.optim.Muon([theirs], lr=0.01, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(4):
        ours.grad = theirs.grad = torch.randn(shape)
        for optimiser in optimisers:
            optimiser.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()
