"""Whether new features lie far outside the training data's, as another extractor's would.

A bag gets three numbers, each the median over a sample of its instances: their distance from the training mean, their
length, and the share of them that lies along the training data's main directions. The first sees a shift, the second
another scale, and the third features that are permuted or unrelated. Training bags show what is usual for each.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from milbench.bags import Bags, is_sparse, offsets_of
from milbench.matrices import Matrix, dense, stack
from milbench.notes import Note, warning

MOST_BAGS = 200
INSTANCES_PER_BAG = 16
MOST_DIRECTIONS = 16
FEATURES_PER_DIRECTION = 8  # so that chance puts at most an eighth of an instance along the directions
FEWEST_BAGS = 6  # to learn from one half what is usual in the other
MARGIN = 1.5  # how many times beyond the usual bags a far one lies
ALIGNMENT_MARGIN = 2.5
WIDE_MARGIN = 4.0  # where nothing says how much bags vary
FAR_SHARE = 1 / 3  # of the new bags, for a warning


class Sample(NamedTuple):
    instances: Matrix
    sizes: np.ndarray


class Measures(NamedTuple):
    """One value per bag in each."""

    distance: np.ndarray
    length: np.ndarray
    alignment: np.ndarray


@dataclass(frozen=True)
class FeatureProfile:
    """Where a dataset's instances lie. A saved model keeps these fields by name."""

    means: np.ndarray
    deviations: np.ndarray  # infinite for a constant feature, which then counts for nothing
    directions: np.ndarray  # (directions, features), orthonormal
    farthest: float = np.inf
    shortest: float = 0.0
    longest: float = np.inf
    least_aligned: float = 0.0

    @classmethod
    def of(cls, bags: Bags) -> Self:
        """From training bags."""
        places = _spread(len(bags), MOST_BAGS)
        sample = _sample(bags, places)
        profile = cls._without_limits(sample)
        if len(places) < FEWEST_BAGS:
            return profile._with_wide_limits(profile._measure(sample))
        # Bags fit their own profile too well, so each half is measured against the other's.
        first = _sample(bags, places[0::2])
        second = _sample(bags, places[1::2])
        halves = cls._without_limits(first)._measure(second), cls._without_limits(second)._measure(first)
        return profile._with_limits(Measures(*np.concatenate(halves, axis=1)))

    @classmethod
    def from_moments(cls, means: np.ndarray, deviations: np.ndarray) -> Self:
        """For a model that remembers only its scaling."""
        variances = np.where(np.isfinite(deviations), deviations, 0).astype(np.float64) ** 2
        length = np.sqrt(np.sum(means.astype(np.float64) ** 2 + variances))
        expected = Measures(distance=np.ones(1), length=np.array([length]), alignment=np.zeros(1))
        return cls(means, deviations, np.empty((0, len(means))))._with_wide_limits(expected)

    def far_bags(self, bags: Bags) -> np.ndarray:
        """A truth value for each of at most `MOST_BAGS` bags, evenly spread over these."""
        found = self._measure(_sample(bags, _spread(len(bags), MOST_BAGS)))
        has_other_length = (found.length < self.shortest) | (found.length > self.longest)
        return (found.distance > self.farthest) | has_other_length | (found.alignment < self.least_aligned)

    def warnings(self, bags: Bags) -> list[Note]:
        """The bags' features must be in the training data's order."""
        share = self.far_bags(bags).mean()
        if share <= FAR_SHARE:
            return []
        return [
            warning(
                f"the features of {share:.0%} of the new bags lie far outside the training data's, so their scores "
                "may mean nothing. Check that both come from the same extractor, with the same normalisation."
            )
        ]

    @classmethod
    def _without_limits(cls, sample: Sample) -> Self:
        from sklearn.utils.extmath import randomized_svd

        rows, features = sample.instances.shape
        if sparse.issparse(sample.instances):
            # A rare word has no deviation to speak of, so sparse data is taken as it is, as the models take it.
            means = np.zeros(features)
            deviations = np.ones(features)
        else:
            known = np.ma.masked_invalid(sample.instances)
            means = known.mean(axis=0).filled(0)
            is_constant = np.ma.ptp(known, axis=0).filled(0) == 0
            deviations = np.where(is_constant, np.inf, known.std(axis=0).filled(0))
        profile = cls(means, deviations, np.empty((0, features)))
        count = min(MOST_DIRECTIONS, features // FEATURES_PER_DIRECTION, rows // 2)
        if not count:
            return profile
        standard = profile._standardised(profile._filled(sample.instances))
        _, _, directions = randomized_svd(standard, count, n_iter=3, random_state=0)
        return replace(profile, directions=directions.astype(np.float32))

    def _with_limits(self, usual: Measures) -> Self:
        chance = len(self.directions) / len(self.means)
        alignment = float(np.median(usual.alignment))
        return replace(
            self,
            farthest=MARGIN * float(np.quantile(usual.distance, 0.95)) or np.inf,
            shortest=float(np.quantile(usual.length, 0.05)) / MARGIN,
            longest=MARGIN * float(np.quantile(usual.length, 0.95)),
            # Features that hardly correlate have no directions to leave.
            least_aligned=alignment / ALIGNMENT_MARGIN if alignment > 3 * chance else 0.0,
        )

    def _with_wide_limits(self, usual: Measures) -> Self:
        return replace(
            self,
            farthest=WIDE_MARGIN * max(float(usual.distance.max()), 1.0),
            shortest=float(usual.length.min()) / WIDE_MARGIN,
            longest=WIDE_MARGIN * float(usual.length.max()),
        )

    def _filled(self, instances: Matrix) -> Matrix:
        if sparse.issparse(instances):
            return instances
        return np.where(np.isfinite(instances), instances, self.means)

    def _standardised(self, instances: Matrix) -> Matrix:
        if sparse.issparse(instances) and not self.means.any():
            return instances @ sparse.diags_array(1 / self.deviations)
        return (dense(instances) - self.means) / self.deviations

    def _measure(self, sample: Sample) -> Measures:
        instances = self._filled(sample.instances)
        standard = self._standardised(instances)
        squares = _squared_lengths(standard)
        varying = max(np.isfinite(self.deviations).sum(), 1)
        along = _squared_lengths(standard @ self.directions.T)
        per_instance = Measures(
            distance=np.asarray(abs(standard).sum(axis=1)) / varying,
            length=np.sqrt(_squared_lengths(instances)),
            alignment=np.divide(along, squares, out=np.ones_like(along), where=squares > 0),
        )
        by_bag = np.split(np.array(per_instance), offsets_of(sample.sizes)[1:-1], axis=1)
        return Measures(*np.transpose([np.median(bag, axis=1) for bag in by_bag]))


def _spread(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _sample(bags: Bags, places: np.ndarray) -> Sample:
    parts = []
    for place in places:
        bag = bags[int(place)]
        rows = bag[_spread(len(bag), INSTANCES_PER_BAG)].astype(np.float64)
        parts.append(sparse.csr_array(np.nan_to_num(rows)) if is_sparse(bags) else rows)
    return Sample(stack(parts), np.array([part.shape[0] for part in parts]))


def _squared_lengths(rows: Matrix) -> np.ndarray:
    return np.asarray((rows * rows).sum(axis=1))
