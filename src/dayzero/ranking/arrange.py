"""Choose and order scored items by a list's rules. Scores are never changed."""

from collections.abc import Iterator

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows
from dayzero.base.log import NO_ROWS
from dayzero.catalogue.catalogue import Catalogue
from dayzero.errors import InputError
from dayzero.models.interface import Allowed, Model, Scorer
from dayzero.ranking.boosts import Boost
from dayzero.ranking.caps import Caps
from dayzero.ranking.diversity import diverse
from dayzero.ranking.filters import Narrowed
from dayzero.ranking.order import best_first
from dayzero.ranking.rules import LONGEST_DIVERSE_LIST, ListRules

_CANDIDATES_PER_PLACE = 3
_DEEPER = 4
_DEEPEST = _CANDIDATES_PER_PLACE * LONGEST_DIVERSE_LIST
_ROUNDS_WITHOUT_COPIES = 8
_NO_SCORES = np.zeros(0, np.float32)


class Arranger:
    """For one list of k places."""

    def __init__(self, model: Model, catalogue: Catalogue, rules: ListRules, k: int) -> None:
        if rules.diversity and k > LONGEST_DIVERSE_LIST:
            raise InputError(f"k is {k:,}. With diversity, the limit is {LONGEST_DIVERSE_LIST:,}.")
        self._k = k
        self._embed = model.embed
        self._metadata = catalogue.item_metadata
        self._diversity = rules.diversity
        self._boosts = [Boost(catalogue, where, factor) for where, factor in rules.boost or ()]
        self.caps = Caps(catalogue, rules.max_per or {})

    def fill(self, scorer: Scorer, allowed: Allowed, reserved: Rows = NO_ROWS) -> tuple[Rows, Floats]:
        """Items for the places that are not reserved, with their scores.

        While caps or near-identical items leave the list short, it retrieves again, deeper, among the items that
        could still join. So it ends short only if there is no such item.
        """
        listed = reserved
        scores = _NO_SCORES
        for refuses_copies in (True, False) if self._diversity else (False,):
            for rows, their_scores in self._additions(scorer, allowed, listed, refuses_copies):
                listed = np.concatenate([listed, rows])
                scores = np.concatenate([scores, their_scores])
        listed = listed[len(reserved) :]
        if self._diversity:
            return listed, scores
        order = self._order(listed, scores)  # a deeper search may have found a better item
        return listed[order], scores[order]

    def _additions(
        self, scorer: Scorer, allowed: Allowed, listed: Rows, refuses_copies: bool
    ) -> Iterator[tuple[Rows, Floats]]:
        """Items and their scores, until the list is full or no more can be found."""
        spent = listed
        depth = _CANDIDATES_PER_PLACE * self._k
        rounds = 0
        while len(listed) < self._k:
            still_allowed = Narrowed(allowed, self.caps.room_after(listed), spent) if len(spent) else allowed
            candidates = self._retrieve(scorer, still_allowed, depth)
            if not len(candidates):
                return
            scores = scorer.score(candidates)
            spent_before = len(spent)
            while True:
                taken, copies = self._choose(listed, candidates, scores, depth, refuses_copies)
                yield candidates[taken], scores[taken]
                listed = np.concatenate([listed, candidates[taken]])
                rounds += 1
                if len(listed) == self._k or (refuses_copies and rounds == _ROUNDS_WITHOUT_COPIES):
                    return
                used = np.concatenate([taken, copies])
                spent = np.concatenate([spent, candidates[used]])
                depth = max(depth, min(depth * _DEEPER, _DEEPEST))
                if not len(copies) or len(used) == len(candidates):
                    break
                candidates = np.delete(candidates, used)
                scores = np.delete(scores, used)
            if len(spent) == spent_before:  # two columns' values have one hash
                return

    def positions(self, candidates: Rows, scores: Floats) -> Array:
        """The same from given candidates, which may repeat: the positions of those chosen, in order."""
        taken, _ = self._choose(NO_ROWS, candidates, scores, _DEEPEST, refuses_copies=False)
        return taken

    def _retrieve(self, scorer: Scorer, allowed: Allowed, depth: int) -> Rows:
        """Sources know nothing of boosts, so a kind that they gave too little of is searched for by itself."""
        candidates = scorer.retrieve(allowed, depth)
        if len(candidates) < depth:  # all that are allowed
            return candidates
        for boost in self._boosts:
            if np.count_nonzero(boost.favours(candidates)) < self._k:
                candidates = np.union1d(candidates, scorer.retrieve(Narrowed(allowed, boost.favours), self._k))
        return candidates

    def _order(self, rows: Rows, scores: Floats) -> Array:
        for boost in self._boosts:
            scores = boost.applied(rows, scores)
        return best_first(scores, len(scores))

    def _choose(
        self, listed: Rows, candidates: Rows, scores: Floats, depth: int, refuses_copies: bool
    ) -> tuple[Array, Array]:
        """The positions of the candidates that come next, and of any that were passed over as near-identical."""
        room = self._k - len(listed)
        order = self._order(candidates, scores)
        pool = order[self.caps.fitting(listed, candidates[order], depth if self._diversity else room)]
        if not self._diversity:
            return pool, pool[:0]

        rows = np.concatenate([listed, candidates[pool]])
        titles = self._metadata.titles
        facets = self._metadata.facets.of(rows)
        picks, is_copy = diverse(
            [titles[row] for row in rows.tolist()],
            facets.starts,
            facets.keys,
            self._embed(rows),
            listed=len(listed),
            count=room,
            weight=self._diversity,
        )
        if not refuses_copies or not is_copy.any():
            return pool[picks], pool[:0]
        originals = picks[~is_copy]
        return pool[originals], np.delete(pool, originals)
