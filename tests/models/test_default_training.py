"""The default gate and training with a real network, and no service."""

import copy
import random
from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.nn import functional

from owlstream.contract.errors import InvalidInput
from owlstream.contract.settings import LearnerSettings
from owlstream.models.encoder.engine import Engine
from owlstream.models.encoder.network import Encoder, pretrained_encoder, untrained_encoder
from owlstream.models.gate.mixture import MixtureGate
from owlstream.models.gate.protocol import LearnerSize, Reference
from owlstream.models.gate.schedule import carried_over
from owlstream.models.model import Model
from owlstream.models.training.folding import folded
from owlstream.models.training.output_layer import CosineLayer
from support.pictures import SIDES, lit_from, shots
from support.servers import SMALL
from support.training import examples_of, trained

CPU = torch.device("cpu")


@pytest.fixture
def encoder():
    torch.manual_seed(0)
    random.seed(0)
    return pretrained_encoder(SMALL["backbone"], SMALL["input_size"])


def training(encoder, images, labels, **settings):
    examples = examples_of(Engine(encoder, CPU), images, labels)
    return trained(Model(encoder), examples, images, LearnerSettings(inversion_images=0, **settings))


@pytest.mark.parametrize("backbone", ["mobilenetv3_small_050", "resnet10t", "torchvision/mnasnet0_5", "conv4"])
def test_a_folded_network_has_the_same_outputs_and_gradients(backbone):
    plain, images = untrained_encoder(backbone, 64), torch.rand(8, 3, 64, 64)
    torch.optim.swa_utils.update_bn([images], plain)
    twin, first = folded(plain.eval()), next(plain.parameters())
    assert twin is not plain
    outputs = [network(images) for network in (plain, twin)]
    gradients = [torch.autograd.grad(output.square().sum(), first)[0].flatten() for output in outputs]
    torch.testing.assert_close(*outputs, atol=2e-2, rtol=1e-2)
    assert functional.cosine_similarity(*gradients, dim=0) > 0.999


@pytest.mark.parametrize(("kernel", "stride", "padding"), [(3, 1, 1), (5, 2, 2), (3, 2, 0), ((1, 7), (2, 1), (0, 3))])
def test_gradients_pass_through_fixed_depthwise_filters_unchanged(kernel, stride, padding):
    filters, norm = nn.Conv2d(6, 6, kernel, stride, padding, groups=6), nn.BatchNorm2d(6)
    network = nn.Sequential(nn.Conv2d(3, 6, 1), filters, norm, nn.Tanh(), nn.AdaptiveAvgPool2d(2), nn.Flatten())
    plain, images = Encoder(untrained_encoder("conv4").spec, network), torch.rand(2, 3, 12, 15)
    filters.weight.requires_grad = norm.weight.requires_grad = False
    twin, learning = folded(plain), [network[0].weight, norm.bias]
    assert twin is not plain
    torch.testing.assert_close(*(torch.autograd.grad(each(images).square().sum(), learning) for each in (plain, twin)))


@pytest.mark.slow
def test_fifty_recalibrations_do_not_narrow_the_gate(encoder):
    engine, images = Engine(encoder, CPU), shots("gear", 30) + shots("crate", 30)
    probes = engine.measure_stored([*images, *shots("wedge", 20), *shots("gear", 10, fault="static")])
    gate = MixtureGate.fit(engine, Reference(images, [], LearnerSize(60, 60)))
    first, most_typical = (scores := gate.score(probes)), scores[:60].argsort()[:20]
    narrow = Reference([images[row] for row in most_typical], [], LearnerSize(60, 60))
    for _ in range(50):
        gate = MixtureGate.fit(engine, narrow, gate)
    assert torch.equal(gate.score(probes) > 1, first > 1) and (first > 1).sum() == 10


def test_a_cameras_own_component_opens_the_gate_for_no_other_even_after_a_refit(encoder):
    engine, images = Engine(encoder, CPU), shots("gear", 30) + shots("crate", 30)
    glaring = shots("gear", 44, fault="glare")
    gate = MixtureGate.fit(engine, Reference(images, [], LearnerSize(60, 60)))
    gate = gate.with_source(engine, "bright", glaring[:10])
    gate = MixtureGate.fit(engine, Reference(images[20:40], glaring[:40], LearnerSize(120, 240)), gate)
    probes = engine.measure_stored(glaring[40:])
    assert (gate.score(probes, ["bright", "door"] * 2) > 1).tolist() == [False, True] * 2
    assert (gate.score(probes) > 1).all() and (gate.for_source("bright").score(probes) <= 1).all()
    with pytest.raises(InvalidInput, match="not recalibrated for 'door'"):
        gate.for_source("door")


@pytest.mark.parametrize(
    ("change", "is_kept"),
    [
        (lambda encoder: encoder.network.layer4[0].conv1.weight.data.mul_(2), True),
        (lambda encoder: encoder.network.layer1[0].conv1.weight.data.mul_(1.1), False),
        (lambda encoder: encoder.network.bn1.running_var.mul_(1.1), False),
        (lambda encoder: encoder.std.mul_(1.1), False),
        (lambda encoder: setattr(encoder, "spec", replace(encoder.spec, input_size=96)), False),
    ],
    ids=["late weights", "early convolution", "early statistics", "normalisation", "input size"],
)
def test_a_gate_passes_only_to_a_version_that_measures_the_same(encoder, change, is_kept):
    change(other := copy.deepcopy(encoder))
    gate = MixtureGate()
    assert carried_over(gate, Engine(encoder, CPU), Engine(other, CPU)) is (gate if is_kept else None)


@pytest.mark.slow
def test_a_training_on_shuffled_labels_is_declined(encoder):
    images = [image for side in SIDES for image in lit_from(side, 160)]
    comparison = training(encoder, images, torch.randint(2, (320,)), epochs=3)[1]
    assert not comparison.better and comparison.scores.held_out >= 50 and "guessing" in comparison.reason


def test_a_training_that_diverges_makes_no_version(encoder):
    images = shots("gear", 10) + shots("crate", 10)
    candidate, comparison = training(encoder, images, torch.arange(20) // 10, epochs=2, real_weight=1e39)
    assert candidate is None and "diverged" in comparison.reason


def test_the_trainings_classifier_is_decided_from_the_start_where_classes_look_alike():
    labels = torch.arange(40) // 30
    embeddings = 1 + 0.01 * torch.randn(40, 64) + 0.05 * torch.randn(2, 64)[labels]
    assert functional.cross_entropy(CosineLayer.at_class_means(embeddings, labels)(embeddings), labels) < 0.01
