"""owlstream, the peers and the limit, in turn over several rounds."""

import itertools
import statistics
from collections import defaultdict
from collections.abc import Iterator

import torch

from ...models.encoder.network import pretrained_encoder
from .limit import Limit
from .load import Load, run_load
from .peer import Peer, Server
from .work import with_full_pool
from .workload import Row, Workload

CONNECTIONS, PEER_BATCHES, MOST_PEER_WORKERS = 16, (1, 8), 8
OURS, STILL, PEER = "owlstream", "owlstream, still scenes", "LitServe, eager"
PEERS: dict[str, tuple[Server, bool]] = {
    PEER: ("LitServe", False),
    "LitServe, our engine": ("LitServe", True),
    "Mosec, our engine": ("Mosec", True),
}


def servers(workload: Workload) -> Iterator[Row]:
    # A pool that is still filling sets off a new fit of the gate, which a service does only a few times in its life.
    start = with_full_pool(workload)
    limit = Limit(pretrained_encoder(workload.backbone, workload.input_size))
    workers = sorted({1, min(torch.get_num_threads(), MOST_PEER_WORKERS)})
    contenders = {
        name: [
            Peer(workload.backbone, workload.input_size, *kind, *shape)
            for shape in itertools.product(workers, PEER_BATCHES)
        ]
        for name, kind in PEERS.items()
    }
    rates, latencies, limits, ours = defaultdict(list), defaultdict(list), [], []
    for _ in range(workload.rounds):
        with workload.serving(start) as served:
            busy, alone = _busy_and_alone(served.port, workload.requests(served), workload.seconds)
            still = _busy_and_alone(served.port, workload.of_cameras(served, workload.fixed_cameras), workload.seconds)
        ours.append(busy)
        for name, (many, one) in ((OURS, (busy, alone)), (STILL, still)):
            rates[name].append(many.frames_a_second)
            latencies[name].append(one.milliseconds())
        limits.append(limit.frames_a_second(workload.frames, workload.seconds))
        for name, peers in contenders.items():
            tried = {}
            for peer in peers:
                with peer.running() as port:
                    busy, alone = _busy_and_alone(port, peer.requests(workload.frames), workload.seconds)
                tried[peer] = busy.frames_a_second, alone.milliseconds()
            fastest, quickest = max(tried, key=lambda one: tried[one][0]), min(tried, key=lambda one: tried[one][1])
            rates[name].append(tried[fastest][0])
            latencies[name].append(tried[quickest][1])
            if len(peers) > 2:
                yield f"{name}: best workers and batch", f"{_shape(fastest)} busy; {_shape(quickest)} alone"
            contenders[name] = list(dict.fromkeys([fastest, quickest]))

    rate, latency = ({name: statistics.median(each) for name, each in by.items()} for by in (rates, latencies))
    for name in rates:
        yield f"{name}: frames a second", f"{_rounds(rates[name], 0)}, {rate[name] / rate[PEER]:.2f} × the peer"
        yield (
            f"{name}: median ms alone",
            f"{_rounds(latencies[name], 1)}, {latency[name] / latency[PEER]:.2f} × the peer",
        )
    yield "limit: frames a second", f"{_rounds(limits, 0)}; owlstream has {rate[OURS] / statistics.median(limits):.0%}"
    answered, pooled = sum(len(load.latencies) for load in ours), sum(load.pooled for load in ours)
    yield "owlstream: refused, and pooled", f"{sum(len(load.refusals) for load in ours)}, and {pooled / answered:.0%}"
    yield "a frame's size", f"{statistics.fmean(map(len, workload.frames)) / 1000:.0f} kB"


def _busy_and_alone(port: int, requests: list[bytes], seconds: float) -> tuple[Load, Load]:
    turns = itertools.cycle(requests)
    return run_load(port, Load(turns, CONNECTIONS), seconds), run_load(port, Load(turns, 1), seconds / 2)


def _shape(peer: Peer) -> str:
    return f"{peer.workers} and {peer.batch}"


def _rounds(values: list[float], decimals: int) -> str:
    median, least, most = (f"{pick(values):.{decimals}f}" for pick in (statistics.median, min, max))
    return f"{median} ({least} to {most})"
