"""Takes labels: each request is one transaction that holds the pictures, classes, features and history."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import compress

from redis import RedisError
from sqlalchemy.orm import Session

from ..contract.errors import Conflict, NotFound
from ..contract.oracle import Answer, Answered, ClassChoice, Labelled, LeftOut, NewExample
from ..contract.values import class_key, now
from ..models.similarity import assign_groups, is_held_out
from ..store.redis.frame_store import frame_stores, pool_and_quarantine
from ..store.redis.rejections import Rejections
from ..store.sql import classes, frames, leases
from ..store.sql.frames import Copy
from ..store.sql.history import Edit, editing, first_label
from ..store.sql.keys import Caller
from ..store.sql.tables import ClassRow, FrameRow, SkipRow
from ..store.stores import Stores
from . import audits
from .loading import Loaded
from .pool import current_features

_STATE_AFTER = {None: "example", "junk": "junk", "ignore": "ignored"}


class Outdated(Exception):
    """The learner changed between computing features and taking its lock. Load it again and retry."""


def answer(
    stores: Stores, loaded: Loaded, caller: Caller, answers: Sequence[Answer], partial: bool = False
) -> Answered:
    """A label's whole way: its frame is copied out of Redis, committed to SQL with the label, and leaves the pool."""
    copies, nowhere = copies_of(stores, loaded, [answer.frame_id for answer in answers])
    answered = _record(stores, loaded, caller, answers, copies, nowhere, partial)
    left_out = {one.frame_id for one in answered.left_out or ()}
    done = [answer.frame_id for answer in answers if answer.action != "skip" and answer.frame_id not in left_out]
    with suppress(RedisError):  # SQL remembers the answer, and the sweep removes what is left behind
        pool, quarantine = pool_and_quarantine(stores, loaded.learner)
        rejected = quarantine.records(done)
        pool.remove(done)
        quarantine.remove(list(rejected))
        Rejections(stores, loaded.learner.id).remember(rejected.values())
    return answered


def add_examples(
    stores: Stores, loaded: Loaded, caller: Caller, choice: ClassChoice, copies: Sequence[Copy]
) -> Labelled:
    """A frame that is there already was added by an earlier try of the same request, and stays as it now is."""
    label = name_of(loaded, choice)
    with stores.sql.read() as session:
        earlier = frames.by_frame_id(session, loaded.learner.id, [copy.frame_id for copy in copies])
        for copy in copies:
            if (row := earlier.get(copy.frame_id)) and (problem := _why_not_a_repeat(session, row, label)):
                raise Conflict(f"{copy.origin.name or 'The image'} {problem}. Nothing was saved.")
    new = {copy.frame_id: copy for copy in copies if copy.frame_id not in earlier}
    answers = [Answer(frame_id=id_, label=choice.label, class_id=choice.class_id) for id_ in new]
    labelled = _record(stores, loaded, caller, answers, new, set())
    ids = {id_: row.id for id_, row in earlier.items()} | {
        example.frame_id: example.id for example in labelled.examples
    }
    examples = [NewExample(frame_id=copy.frame_id, id=ids[copy.frame_id]) for copy in copies]
    return Labelled(label_revision=labelled.label_revision, examples=examples)


def name_of(loaded: Loaded, choice: ClassChoice) -> str:
    if choice.label:
        return choice.label
    if class_id := loaded.current_class_ids.get(choice.class_id or 0):
        return loaded.names[class_id]
    raise classes.no_such(choice.class_id)


def kept_features(session: Session, loaded: Loaded, row_ids: Sequence[int], embed_at_most: int) -> dict[int, bytes]:
    """Of unanswered frames in SQL, which a promotion does not embed again, or not with the paper's statistics."""
    found = frames.features(session, row_ids, loaded.version.number)
    found = {id_: row for id_, row in found.items() if len(row) == loaded.version.row_bytes}
    if loaded.reads_all_layers:
        found = dict(compress(found.items(), loaded.unpack(list(found.values())).input_power.isfinite().tolist()))
    images = frames.images(session, [id_ for id_ in row_ids if id_ not in found][:embed_at_most])
    return found | dict(zip(images, loaded.embed(list(images.values())), strict=True))


def copies_of(stores: Stores, loaded: Loaded, frame_ids: Sequence[str]) -> tuple[dict[str, Copy], set[str]]:
    """The unanswered frames among these, from SQL or else Redis, and the ids that are nowhere."""
    with stores.sql.read() as session:
        rows = frames.by_frame_id(session, loaded.learner.id, frame_ids)
        queried = {row.id: row for row in rows.values() if row.state == "queried"}
        images = frames.images(session, list(queried))
        features = kept_features(session, loaded, list(queried), len(queried))
    copies = {
        row.frame_id: Copy(row.frame_id, frames.origin_of(row), images[id_], features[id_])
        for id_, row in queried.items()
    }

    for store in frame_stores(stores, loaded.learner):
        wanted = [id_ for id_ in frame_ids if id_ not in rows and id_ not in copies]
        records, pictures = store.records(wanted), store.read("image", wanted)
        for id_, packed in current_features(store, loaded, list(pictures), len(pictures)).items():
            if record := records.get(id_):
                copies[id_] = Copy(id_, frames.origin_of(record), pictures[id_], packed, record.verdict == "novel")
    return copies, set(frame_ids) - rows.keys() - copies.keys()


def not_stored(frame_ids: set[str]) -> NotFound:
    return NotFound(
        f"These frames are not stored, so nothing was saved: {', '.join(sorted(frame_ids))}. A duplicate is answered "
        "by its `duplicate_of`; a frame that has left the pool can be posted to /examples."
    )


def _record(
    stores: Stores,
    loaded: Loaded,
    caller: Caller,
    answers: Sequence[Answer],
    copies: dict[str, Copy],
    nowhere: set[str],
    partial: bool = False,
) -> Answered:
    """The one transaction. `copies` and `nowhere` are as `copies_of` gives them."""
    embeddings = loaded.unpack([copy.features for copy in copies.values()]).embedding
    groups = dict(zip(copies, assign_groups(embeddings, list(copies), loaded.judge.answers), strict=True))
    with editing(stores.sql, loaded.learner.id, caller) as edit:
        if edit.learner.model_version != loaded.version.number:
            raise Outdated
        rows = frames.by_frame_id(edit.session, loaded.learner.id, [answer.frame_id for answer in answers])
        missing = nowhere - rows.keys()
        if missing and not partial:
            raise not_stored(missing)
        examples, conflicts, left_out = {}, [], []
        for answer in answers:
            id_, row = answer.frame_id, rows.get(answer.frame_id)
            if answer.action == "skip":
                _skip(edit, id_, row)
                continue
            if partial and (taken := _taken(edit, row, answer, id_ in missing)):
                left_out.append(taken)
                continue
            if row is None or row.state == "queried":
                if id_ not in copies:  # its answer was undone a moment ago
                    raise Outdated
                row = rows[id_] = frames.keep(edit.session, loaded.learner.id, loaded.version.number, copies[id_], row)
                _apply(edit, row, answer, groups[id_])
            elif not _agrees(edit, row, answer):
                conflicts.append(id_)
            if row.state == "example":
                examples[id_] = NewExample(frame_id=id_, id=row.id)
        if conflicts:
            raise Conflict(
                f"These frames already have another answer, so nothing was saved: {', '.join(conflicts)}. "
                "Send the others again without them. To change an answer, undo it or relabel its example."
            )
        return Answered(
            label_revision=edit.learner.label_revision,
            examples=list(examples.values()),
            left_out=left_out if partial else None,
        )


def _taken(edit: Edit, row: FrameRow | None, answer: Answer, is_missing: bool) -> LeftOut | None:
    """Someone else's equal answer counts too, because the caller could not undo it."""
    if is_missing or (row and row.state == "erased"):
        return LeftOut(frame_id=answer.frame_id, reason="gone")
    if row is None:
        return None
    is_own = row.key_id == edit.caller.key_id
    if row.state == "queried":
        return LeftOut(frame_id=row.frame_id, reason="leased") if leases.is_held(row) and not is_own else None
    return None if is_own and _agrees(edit, row, answer) else LeftOut(frame_id=row.frame_id, reason="answered")


def _apply(edit: Edit, row: FrameRow, answer: Answer, group: int) -> None:
    class_ = classes.chosen(edit, answer)
    row.state = _STATE_AFTER[answer.action]
    row.class_id = class_.id if class_ else None
    row.lease_expires_at = None
    if not row.added_revision:  # an undone answer keeps its side of the split
        row.added_revision, row.duplicate_group, row.held_out = edit.revision, group, is_held_out(group)
    edit.sign(row)
    edit.record("labelled" if class_ else row.state, row, class_)
    audits.score(edit.session, row)


def _agrees(edit: Edit, row: FrameRow, answer: Answer) -> bool:
    if answer.class_id is not None:
        return classes.current(edit.session, row.learner_id, answer.class_id).id == row.class_id
    if not (answer.label and row.class_id):
        return row.state == _STATE_AFTER[answer.action]
    session, key = edit.session, class_key(answer.label)
    if classes.get(session, row.learner_id, row.class_id).key == key:
        return True
    # Its class may have been renamed or merged since this same answer was first sent.
    first = first_label(session, row)
    return (
        key == class_key(first.name)
        and classes.current_class_ids(session, row.learner_id).get(first.class_id) == row.class_id
    )


def _skip(edit: Edit, frame_id: str, row: FrameRow | None) -> None:
    edit.session.merge(SkipRow(learner_id=edit.learner.id, key_id=edit.caller.key_id, frame_id=frame_id))
    if row and row.state == "queried" and row.key_id == edit.caller.key_id:
        row.lease_expires_at = now()


def _why_not_a_repeat(session: Session, row: FrameRow, label: str) -> str | None:
    if row.state == "queried":
        return "has the frame_id of an unanswered frame. Answer that at /oracle/labels, or use a new id"
    if row.state != "example":
        return "was added before, under this Idempotency-Key or frame_id, and removed since. Use a new one"
    name = session.get_one(ClassRow, row.class_id).name
    if class_key(label) != class_key(name) and class_key(label) != class_key(first_label(session, row).name):
        return f"has the frame_id of example {row.id}, which is {name!r}. Relabel that one, or use a new id"
    return None
