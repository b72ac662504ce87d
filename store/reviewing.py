"""Lists the examples that are likely mislabelled, and the classes that are taken for each other."""

from collections import Counter

from ..contract.quality import Confusion, Suspect
from ..contract.values import Page
from ..models.review import SUSPECT_FROM
from . import examples
from .database import Database
from .loading import Loaded
from .paging import Paging
from .tables import FrameRow


def suspects(sql: Database, loaded: Loaded, paging: Paging) -> Page[Suspect]:
    doubted = (one for one in loaded.disagreements if one.doubt >= SUSPECT_FROM)
    page, cursor = paging.of_items(doubted, lambda one: (-one.doubt, str(one.example_id)))
    with sql.read() as session:
        items = [
            Suspect(
                **dict(examples.describe(session, row)),
                likelier_label=loaded.names[one.likelier_class_id],
                likelier_class_id=one.likelier_class_id,
                doubt=round(one.doubt, 4),
            )
            for one in page
            if (row := session.get(FrameRow, one.example_id)) and row.class_id == one.class_id
        ]
    return Page(items=items, next=cursor)


def confusions(loaded: Loaded, paging: Paging) -> Page[Confusion]:
    sizes = Counter(loaded.judge.answers.examples.labels.tolist())
    pairs = Counter((one.class_id, one.likelier_class_id) for one in loaded.disagreements)
    page, cursor = paging.of_items(pairs, lambda pair: (-pairs[pair], str(pair)))
    items = [
        Confusion(
            class_id=own,
            label=loaded.names[own],
            taken_for_class_id=other,
            taken_for=loaded.names[other],
            examples=pairs[own, other],
            share=round(pairs[own, other] / sizes[own], 4),
        )
        for own, other in page
    ]
    return Page(items=items, next=cursor)
