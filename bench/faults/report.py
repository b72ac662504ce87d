"""Adds up the runs in a folder."""

from collections import Counter
from collections.abc import Sequence
from statistics import median

from rich.table import Table

from .kinds import KINDS
from .ledger import Promise
from .run import Outcome


def tables(outcomes: Sequence[Outcome]) -> list[Table]:
    kinds = Table("fault", "one machine", "many", "recovery, median s", "longest s", box=None)
    faults = [(outcome.shape, fault) for outcome in outcomes for fault in outcome.faults]
    for name in (*KINDS, "all"):
        if found := [(shape, fault.recovery_seconds) for shape, fault in faults if name in (fault.kind, "all")]:
            shapes, seconds = Counter(shape for shape, _ in found), [seconds for _, seconds in found]
            kinds.add_row(name, str(shapes["one"]), str(shapes["many"]), f"{median(seconds):.1f}", str(max(seconds)))

    traffic = Table("traffic", "", box=None)
    for what, count in sorted(sum((Counter(outcome.counts) for outcome in outcomes), Counter[str]()).items()):
        traffic.add_row(what, f"{count:,}")
    traffic.add_row("slowest frame, s", str(max(outcome.slowest_frame_seconds for outcome in outcomes)))

    promises = Table("promise", "times broken", box=None)
    broken = Counter(finding.promise for outcome in outcomes for finding in outcome.findings)
    for promise in Promise:
        promises.add_row(promise, str(broken[promise]))
    return [kinds, traffic, promises]
