"""Training where memory is short, and on CUDA beside the CPU."""

import itertools
import random
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from torch.nn import functional

from owlstream.contract.settings import LearnerSettings
from owlstream.models.encoder.cuda_graphs import GraphEngine, _Recording
from owlstream.models.encoder.devices import runs_on
from owlstream.models.encoder.engine import Engine
from owlstream.models.encoder.fastest import fastest_engine
from owlstream.models.encoder.network import pretrained_encoder, untrained_encoder
from owlstream.models.encoder.out_of_memory import AdaptiveBatch
from owlstream.models.formats.model_version import read_model, write_model
from owlstream.models.model import Model
from owlstream.models.training import finetune as finetuning
from owlstream.models.training.finetune import TrainingPlan, bowll_train_step, finetune
from owlstream.models.training.inversion import Recipe, Synthetic, inversion_loss, invert
from owlstream.models.training.output_layer import CosineLayer
from support.pictures import shots
from support.servers import SMALL
from support.training import examples_of, trained

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
LABELS = torch.arange(3).repeat(4)
PIXELS = torch.randint(256, (12, 3, 32, 32), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def networks(room=None, device="cpu"):
    """An encoder that runs out of memory on more than `room` frames, and a layer for it."""
    torch.manual_seed(0)
    encoder = untrained_encoder("conv4")
    torch.optim.swa_utils.update_bn([PIXELS / 255], encoder)
    output = CosineLayer.at_class_means(torch.randn(3, 64), torch.arange(3))

    def check(_, inputs):
        if room is not None and len(inputs[0]) > room:
            raise torch.OutOfMemoryError

    encoder.network[-1].register_forward_pre_hook(check)
    return encoder.eval().to(device), output.to(device)


def plan(steps):
    return TrainingPlan(itertools.repeat((PIXELS, LABELS)), Synthetic(PIXELS[:6].flip(2), LABELS[:6]), steps)


def embeddings_after_the_train_step(room=None, device="cpu"):
    encoder, output = networks(room, device)
    finetune(encoder, output, plan(10))
    return torch.cat([encoder(one.to(device) / 255).detach().cpu() for one in PIXELS.split(1)])


@pytest.mark.parametrize("room", [5, 1])
def test_the_train_step_learns_the_same_in_smaller_batches(room, monkeypatch):
    monkeypatch.setattr(finetuning, "mixed_precision", lambda device: nullcontext())
    whole = embeddings_after_the_train_step()
    assert (whole - networks()[0](PIXELS / 255)).abs().max() > 0.1
    torch.testing.assert_close(embeddings_after_the_train_step(room), whole, atol=5e-3, rtol=0)


def test_the_papers_train_step_goes_on_in_smaller_batches():
    encoder, output = networks(room=6)
    bowll_train_step(encoder, output, plan(30), torch.optim.Adam(encoder.parameters(), 3e-3))
    assert torch.equal(output(encoder.train()(PIXELS[:6] / 255)).argmax(1), LABELS[:6])


def test_inversion_makes_every_image_in_smaller_batches():
    made = invert(*networks(room=2), 7, Recipe(2, batch_size=8))
    assert len(made.images) == 7 and sorted(made.labels.bincount().tolist()) == [2, 2, 3]


def test_a_lone_preferred_class_is_inverted_against_the_others():
    encoder, output = networks()
    made = [invert(encoder, output, 4, Recipe(20, 0.1, feature_weight=0), preferred=one) for one in torch.arange(3)]
    assert [one.labels.unique().item() for one in made] == [0, 1, 2]
    likelihoods = torch.stack([output(encoder(one.images / 255)).log_softmax(1).mean(0) for one in made])
    assert likelihoods.argmax(0).tolist() == [0, 1, 2]


def test_a_library_that_runs_out_of_memory_halves_the_batch_and_no_other_error_does():
    def needs(message, size):
        if size > 2:
            raise RuntimeError(message)
        return size

    assert (
        AdaptiveBatch(8).fitted(partial(needs, "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate")) == 2
    )
    with pytest.raises(RuntimeError, match="shapes"):
        AdaptiveBatch(8).fitted(partial(needs, "The shapes differ"))


def test_a_lack_of_memory_is_not_taken_for_a_wrong_input_size():
    with pytest.raises(torch.OutOfMemoryError):
        networks(room=0)[0].blank_embedding()


def test_a_gpu_that_the_build_has_no_code_for_is_not_chosen():
    cards = (7, 0), (8, 6), (8, 9), (9, 0), (9, 1), (12, 0)
    assert [runs_on(["sm_75", "sm_86", "sm_90a"], card) for card in cards] == [False, True, True, True, False, False]
    built_for = ["sm_75", "sm_90a", "sm_100", "compute_120"]
    assert [runs_on(built_for, capability) for capability in ((6, 1), (7, 5), (12, 1))] == [False, True, True]
    assert runs_on(["gfx90a"], (9, 0))


def test_no_room_for_one_frame_is_an_error():
    with pytest.raises(torch.OutOfMemoryError):
        invert(*networks(room=0), 2, Recipe(2))


@pytest.mark.parametrize("is_sound", [True, False])
def test_a_recording_that_ignores_its_pictures_is_not_used(is_sound):
    engine, pixels = GraphEngine(networks()[0], torch.device("cpu")), PIXELS[:8].clone()

    @torch.no_grad()
    def rows_now():
        return torch.cat(engine._measuring(pixels)[:3], dim=1)

    rows, expected = rows_now(), engine.measure(PIXELS[8:]).embedding
    graph = SimpleNamespace(replay=lambda: rows.copy_(rows_now()) if is_sound else None)
    engine._record = lambda: {8: _Recording(graph, pixels, rows, [])}
    engine.warm_up()
    assert (engine.name.startswith("CUDA graphs"), engine.fallback_reason is None) == (is_sound, is_sound)
    torch.testing.assert_close(engine.measure(PIXELS[8:]).embedding, expected, atol=1e-4, rtol=0)


@needs_cuda
def test_recorded_passes_match_the_cpus_at_every_batch_size():
    images = shots("gear", 20) + shots("crate", 20)
    reference = Engine(pretrained_encoder(**SMALL), torch.device("cpu")).measure_stored(images)
    engine = fastest_engine(pretrained_encoder(**SMALL), torch.device("cuda"))
    engine.warm_up()
    assert (engine.name, engine.fallback_reason) == ("CUDA graphs, f16", None)
    for count in (1, 32, 3, 40, 8, 9):
        found = engine.measure_stored(images[-count:])
        assert functional.cosine_similarity(found.embedding, reference.embedding[-count:]).min() > 0.999
        torch.testing.assert_close(found.log_variances, reference.log_variances[-count:], atol=0.02, rtol=0)


@needs_cuda
def test_a_network_that_the_gpu_has_no_room_for_runs_on_the_processor():
    encoder = pretrained_encoder(**SMALL)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-6)
    try:
        engine = fastest_engine(encoder, torch.device("cuda"))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert engine.device.type == "cpu" and "no memory free" in engine.fallback_reason
    assert engine.measure_stored(shots("gear", 1)).embedding.isfinite().all()


@needs_cuda
def test_the_inversion_loss_and_its_slope_on_cuda_match_the_cpus():
    losses, slopes = [], []
    for device in ("cpu", "cuda"):
        images = (PIXELS.to(device) / 255).requires_grad_()
        loss = inversion_loss(*networks(device=device), images, LABELS.to(device), Recipe(1))
        losses.append(loss.item())
        slopes.append(torch.autograd.grad(loss, images)[0].flatten().cpu())
    assert losses[1] == pytest.approx(losses[0], rel=0.05)
    assert functional.cosine_similarity(*slopes, dim=0) > 0.8


@needs_cuda
def test_the_train_step_on_cuda_matches_the_cpus():
    on_cpu, on_cuda = (embeddings_after_the_train_step(device=device) for device in ("cpu", "cuda"))
    assert functional.cosine_similarity(on_cpu, on_cuda).min() > 0.95


@needs_cuda
@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_version_trained_on_cuda_embeds_alike_on_the_cpu(preset):
    torch.manual_seed(0)
    random.seed(0)
    images, cuda = shots("gear", 20) + shots("crate", 20), torch.device("cuda")
    model = Model(pretrained_encoder(**SMALL))
    examples = examples_of(fastest_engine(model.encoder, cuda), images, torch.arange(40) // 20)
    settings = LearnerSettings(epochs=5, inversion_images=4, inversion_steps=4)
    candidate = trained(model, examples, images, settings, preset, cuda)[0]

    stored = read_model(write_model(candidate.model))
    on_cpu = fastest_engine(stored.encoder, torch.device("cpu")).measure_stored(images).embedding

    assert functional.cosine_similarity(candidate.examples.features.embedding, on_cpu).min() > 0.98
    assert not torch.allclose(on_cpu, examples.features.embedding, atol=0.01)
