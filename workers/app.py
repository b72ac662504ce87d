"""The Celery application: `celery -A owlstream.workers.app`, which `owlstream worker` runs.

Only the pool's children import torch, at their first job. An idle one ends, so that it gives that memory back.
"""

import os
import signal
import sys
import threading
from contextlib import suppress
from functools import cache
from typing import Any

from billiard.pool import EX_RECYCLE
from celery import Celery, signals
from celery.worker.state import active_requests

from ..contract.logs import request_id
from ..contract.tasks import TRAIN_TASK, UPKEEP_QUEUE, UPKEEP_TASK
from ..models.encoder.drivers import may_have_gpu
from ..store.redis.connection import redis_url
from ..store.settings import Settings
from ..store.stores import Stores
from .broker import broker_settings
from .outputs.dispatch import Delivering
from .schedule import start_announcing, start_ticking

# Only the main process knows its queues, and only its children know their device.
_QUEUES = "_OWLSTREAM_WORKER_QUEUES"


@cache
def _stores() -> Stores:
    return Stores.open(Settings())


asked_to_stop = threading.Event()
app = Celery("owlstream")
app.conf.update(
    broker_settings(redis_url(Settings())),
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    # A lost message costs nothing: the next tick sends it again if SQL still shows the work as due.
    task_acks_late=False,
    task_ignore_result=True,
    task_publish_retry=False,
    accept_content=["json"],
    worker_pool_start_method="spawn",  # CUDA cannot start after a fork
    worker_prefetch_multiplier=1,
    worker_disable_prefetch=True,
    worker_proc_alive_timeout=120,
    worker_enable_remote_control=False,
    worker_cancel_long_running_tasks_on_connection_loss=True,  # only those acknowledged late; unset, Celery warns
)


@app.task(name=TRAIN_TASK)
def train(learner_id: str) -> None:
    from .training import run_next_training

    run_next_training(_stores(), learner_id)


@app.task(name=UPKEEP_TASK)
def upkeep(learner_name: str) -> None:
    from .upkeep import keep_up

    keep_up(_stores(), learner_name)


@signals.setup_logging.connect
def _start_logging(**_: Any) -> None:
    Settings().start_logging()


@signals.task_prerun.connect
def _start_job(task_id: str, **_: Any) -> None:
    signal.setitimer(signal.ITIMER_REAL, 0)
    request_id.set(task_id)


@signals.task_postrun.connect
def _end_when_idle(**_: Any) -> None:
    """The pool starts a new child in its place."""
    signal.signal(signal.SIGALRM, lambda *_: sys.exit(EX_RECYCLE))
    signal.setitimer(signal.ITIMER_REAL, _stores().settings.worker_idle)


@signals.celeryd_after_setup.connect
def _pass_on_queues(**_: Any) -> None:
    os.environ[_QUEUES] = ",".join(app.amqp.queues.consume_from)


@signals.worker_process_init.connect
def _prepare_child(**_: Any) -> None:
    start_announcing(_stores(), os.environ[_QUEUES].split(","), _device())


def _device() -> str:
    if not may_have_gpu():
        return "cpu"
    from ..models.encoder.devices import best_device

    return best_device().type


@signals.worker_ready.connect
def _start_ticking(**_: Any) -> None:
    start_ticking(_stores(), lambda task, queue, argument: app.send_task(task, [argument], queue=queue))


@signals.worker_ready.connect
def _start_delivering(**_: Any) -> None:
    if UPKEEP_QUEUE in os.environ[_QUEUES].split(","):
        delivering = Delivering(_stores())
        signals.worker_shutdown.connect(lambda **_: delivering.stop(), weak=False)


@signals.worker_shutting_down.connect
def _stop_training(**_: Any) -> None:
    """Celery would wait for its end."""
    asked_to_stop.set()
    for request in list(active_requests):
        if request.name == TRAIN_TASK:
            with suppress(ProcessLookupError):
                os.kill(request.worker_pid, signal.SIGTERM)
