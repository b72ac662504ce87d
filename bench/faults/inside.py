"""The end of `hooks.py` that runs in the service's processes. It wraps a few functions as their modules load."""

import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, wraps
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

Around = Callable[..., Any]
"""Takes the real function, then its arguments."""
HOOKS: list[tuple[str, str, Around]] = []
"""A module, a function in it, and what is run in its place."""
_folder = Path()


def install(folder: str, compiled: bool) -> None:
    global _folder
    _folder = Path(folder)
    sys.meta_path.insert(0, _Wrapping())
    if not compiled:  # as where it is not installed; compiling takes longer than a training here
        sys.modules["openvino"] = None  # type: ignore[assignment]


class _Wrapping:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        wanted = [(function, around) for module, function, around in HOOKS if name == f"owlstream.{module}"]
        spec: Any = PathFinder.find_spec(name, path) if wanted else None
        if spec:
            spec.loader.exec_module = partial(_load_and_wrap, spec.loader.exec_module, wanted)
        return spec


def _load_and_wrap(load: Callable[[Any], None], wanted: list[tuple[str, Around]], module: Any) -> None:
    load(module)
    for function, around in wanted:
        class_name, _, name = function.rpartition(".")
        owner = getattr(module, class_name) if class_name else module
        setattr(owner, name, _wrap(getattr(owner, name), around))


def _wrap(real: Callable[..., Any], around: Around) -> Callable[..., Any]:
    return wraps(real)(lambda *arguments, **options: around(real, *arguments, **options))


def _around(module: str, function: str, when_broken: str | None = None) -> Callable[[Around], None]:
    def register(around: Around) -> None:
        def if_wanted(real: Any, *arguments: Any, **options: Any) -> Any:
            is_on = when_broken is None or (_folder / f"broken-{when_broken}").exists()
            return (partial(around, real) if is_on else real)(*arguments, **options)

        HOOKS.append((module, function, if_wanted))

    return register


def _hold(point: str) -> None:
    with suppress(FileNotFoundError):
        held = (_folder / f"armed-{point}").rename(_folder / f"held-{point}.{os.getpid()}")
        while held.exists():
            time.sleep(0.02)


@_around("workers.priority", "_lower_priority")
def _keep_the_priority(real: Any) -> None:
    """On a busy machine, a run would otherwise wait for ever for its trainings."""


# Where a process can be held.


@_around("learner.training", "train_and_promote")
def _at_each_stage(real: Any, stores: Any, claim: Any, report: Any, *more: Any) -> None:
    def holding(stage: str, done: float) -> None:
        report(stage, done)
        _hold(stage)

    real(stores, claim, holding, *more)


@_around("learner.switching", "fill_features")
def _before_the_switch(real: Any, *arguments: Any) -> None:
    real(*arguments)
    _hold("features_filled")


@_around("store.sql.trainings", "finish")
def _in_the_switch(real: Any, row: Any, state: str, reason: str) -> None:
    real(row, state, reason)
    if state == "promoted":
        _hold("switching")


@_around("learner.labels", "_record")
def _outside_a_label(real: Any, stores: Any, loaded: Any, caller: Any, answers: Any, *more: Any) -> Any:
    frame_id = answers[0].frame_id if answers else ""
    _hold(f"label_begun-{frame_id}")
    labelled = real(stores, loaded, caller, answers, *more)
    _hold(f"label_saved-{frame_id}")
    return labelled


@_around("learner.labels", "_apply")
def _in_a_label(real: Any, edit: Any, row: Any, *more: Any) -> None:
    real(edit, row, *more)
    _hold(f"label_locked-{row.frame_id}")


# How the product can be broken. See sabotage.py.


@_around("learner.labels", "answer", when_broken="lost labels")
def _acknowledge_without_saving(real: Any, stores: Any, loaded: Any, *_: Any) -> Any:
    return {"label_revision": loaded.learner.label_revision, "examples": []}


@_around("learner.judging", "Upload.frame_id", when_broken="doubled labels")
def _forget_the_idempotency_key(real: Any, upload: Any, learner_id: str) -> Any:
    return real(replace(upload, idempotency_key=None), learner_id)


@_around("learner.loading", "Loader.load", when_broken="a replica that lags")
def _keep_the_old_judge(real: Any, loader: Any, name: str, previous: Any = None) -> Any:
    return previous or real(loader, name)


@_around("models.training.comparison", "compare", when_broken="blind promotion")
def _like_every_version(real: Any, *arguments: Any) -> Any:
    return replace(real(*arguments), better=True)


@_around("service.ingest.pipeline", "judge_frames", when_broken="frames that need Redis")
def _ask_redis_first(real: Any, runtime: Any, *arguments: Any, **options: Any) -> Any:
    runtime.stores.redis.set("owlstream:sabotage", 1)
    return real(runtime, *arguments, **options)


@_around("store.sql.keys", "identify", when_broken="any key")
def _take_anyone_for_the_admin(real: Any, session: Any, _: str) -> Any:
    return real(session, sys.modules[real.__module__].digest(os.environ["OWLSTREAM_ADMIN_KEY"]))


@_around("store.sql.deliveries", "record", when_broken="webhooks tried once")
def _give_up_at_once(real: Any, session: Any, target: Any, delivery_id: int, attempt: Any) -> None:
    real(session, target, delivery_id, attempt)
    module = sys.modules[real.__module__]
    output = module.outputs.get(session, target.learner_id, target.id)
    module._give_up(session, output, module.DeliveryRow.id == delivery_id, "Sabotage.")


@_around("store.sql.frames", "keep", when_broken="mixed-up features")
def _store_the_first_features(real: Any, session: Any, learner_id: str, version: int, copy: Any, row: Any) -> Any:
    _first_features.append(copy.features)
    return real(session, learner_id, version, replace(copy, features=_first_features[0]), row)


_first_features: list[bytes] = []
