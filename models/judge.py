"""The fast path: a frame's features in, its verdict out."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from ..contract.frames import Candidate, Judgement
from .answers import Answers
from .calibration import Calibration
from .features import Features
from .likeness import resembles_junk
from .scoring import Scorer
from .stand_ins import Heirs
from .trial import novelty_odds

TOP = 5
DIGITS = 4
JUNK_REASON = "It looks like a frame that a labeler answered `junk`."


@dataclass(frozen=True)
class Judge:
    """A function of one calibration and the answers up to one label revision. It never changes."""

    calibration: Calibration
    answers: Answers
    scorer: Scorer
    outlying: Tensor

    @classmethod
    def of(
        cls, calibration: Calibration, answers: Answers, previous: "Judge | None" = None, heirs: Heirs | None = None
    ) -> "Judge":
        """`previous`, of the same model version, saves placing the examples that it has placed already.

        `heirs` tells of classes that were merged or deleted since the calibration.
        """
        examples, gate = answers.examples, calibration.gate
        points, to_place = torch.empty(examples.features.embedding.shape), torch.ones(len(examples), dtype=torch.bool)
        if previous and previous.calibration is calibration:
            placed = previous.answers.examples.ids
            to_place = ~torch.isin(examples.ids, placed)
            points[~to_place] = previous.scorer.points[torch.isin(placed, examples.ids)]
        points[to_place] = calibration.space(examples.features.embedding[to_place])
        given = calibration.given if heirs is None else calibration.given.inherited(heirs)
        scorer = Scorer.of(calibration.space, calibration.prior, points, examples.labels, given)
        return cls(calibration, answers, scorer, gate.outlying_examples(examples.features) if gate else torch.empty(0))

    def classify(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        """[N, D] -> the probability of each of the head's classes [N, K], and the odds of a new one [N]."""
        scales, (scores, new) = self.calibration.scales, self.scorer.score(embeddings)
        lifted = scores + scales.lift * self.scorer.given.shares(self.scorer.head)
        return (lifted * scales.sharpness).softmax(1), novelty_odds(scores, new)

    def rejects(self, frames: Features) -> Tensor:
        """bool [N]: by the gate, or for resembling junk."""
        gate, junk = self.calibration.gate, resembles_junk(frames.embedding, self.answers)
        return junk | (gate.score(frames, self.outlying) > 1) if gate else junk

    def judge(
        self, frames: Features, names: Mapping[int, str], novelty_threshold: float | None = None, enforce: bool = True
    ) -> list[Judgement]:
        gate, scales = self.calibration.gate, self.calibration.scales
        ood_scores = gate.score(frames, self.outlying).tolist() if gate else [None] * len(frames)
        junk = resembles_junk(frames.embedding, self.answers).tolist()
        probabilities, odds = self.classify(frames.embedding)
        novelty = scales.novelty(odds)
        novel = odds > scales.novelty_cut if novelty_threshold is None else novelty > novelty_threshold
        best, columns = probabilities.topk(min(TOP, probabilities.shape[1]))

        judgements = []
        for row, ood_score in enumerate(ood_scores):
            top = [
                Candidate(label=names[class_id], class_id=class_id, probability=round(probability, DIGITS))
                for class_id, probability in zip(
                    self.scorer.head.class_ids[columns[row]].tolist(), best[row].tolist(), strict=True
                )
            ]
            reason = None
            if enforce and gate and ood_score is not None and ood_score > 1:
                reason = gate.reason(frames[row : row + 1])
            elif enforce and junk[row]:
                reason = JUNK_REASON
            known = top[0] if top and not reason and not novel[row] else None
            judgements.append(
                Judgement(
                    verdict="rejected" if reason else "known" if known else "novel",
                    label=known.label if known else None,
                    class_id=known.class_id if known else None,
                    confidence=top[0].probability if top else None,
                    top=top,
                    novelty=round(float(novelty[row]), DIGITS),
                    ood_score=None if ood_score is None else round(ood_score, DIGITS),
                    reason=reason,
                )
            )
        return judgements
