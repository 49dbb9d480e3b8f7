"""miVLAD and miFV, which describe a bag by how its instances deviate from a few cluster centres."""

from typing import ClassVar

import numpy as np
from scipy.special import softmax

from milbench.bags import Bags
from milbench.matrices import dense
from milbench.models.base import Examples, Model
from milbench.models.fitting import library_seed
from milbench.models.numerics.footprint import dense_bytes
from milbench.models.numerics.solvers import LINEAR_TASKS, fit_linear_svm, linear_solver
from milbench.models.parameters import Count, Positive
from milbench.models.specs.registry import register


class CodebookModel(Model):
    """Describes a bag by how its instances deviate from a few cluster centres, for a linear SVM."""

    centres: Count = 2
    C: Positive = 1.0

    paper: ClassVar = "Wei, Wu and Zhou 2017: Scalable algorithms for multi-instance learning"
    departures: ClassVar = "No PCA comes first, and one number of centres serves every dataset, unless tuned."
    grid: ClassVar = {"centres": (1, 2, 4), "C": (0.1, 1.0, 10.0)}
    tasks: ClassVar = LINEAR_TASKS

    def _cluster(self, instances: np.ndarray, centres: int) -> None:
        raise NotImplementedError

    def _encode(self, bag: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _embed(self, bags: Bags) -> np.ndarray:
        codes = np.array([self._encode(bag.astype(np.float64)).ravel() for bag in bags])
        # The paper's two normalisations: a signed square root, then unit length.
        codes = np.sign(codes) * np.sqrt(np.abs(codes))
        return codes / (np.linalg.norm(codes, axis=1, keepdims=True) + 1e-12)

    def _fit(self, train: Examples) -> None:
        instances = dense(train.bags.instances).astype(np.float64)
        self._cluster(instances, min(self.centres, len(instances)))
        codes = self._embed(train.bags)
        if self._task.has_classes:
            self.line_ = fit_linear_svm(codes, train.y, train.weight, self.C, "l2", library_seed(self))
        else:
            self.line_ = linear_solver(self._task)(codes, train.y, train.weight, self.C)

    def _score(self, bags: Bags) -> np.ndarray:
        return self.line_(self._embed(bags))

    def estimate_memory(self, bags: Bags) -> float:
        return 10 * dense_bytes(bags) + 64.0 * self.centres * (len(bags) * bags.n_features + bags.n_instances)


@register("mivlad")
class MIVLAD(CodebookModel):
    """miVLAD: sums each instance's offset from its nearest k-means centre."""

    saved: ClassVar = ("means", "line")

    def _cluster(self, instances: np.ndarray, centres: int) -> None:
        from sklearn.cluster import KMeans

        self.means_ = KMeans(centres, n_init=1, random_state=library_seed(self)).fit(instances).cluster_centers_

    def _encode(self, bag: np.ndarray) -> np.ndarray:
        # An instance's own length is left out, since it is the same for every centre.
        distances = np.square(self.means_).sum(axis=1) - 2 * bag @ self.means_.T
        nearest = distances.argmin(axis=1)
        members = (nearest == np.arange(len(self.means_))[:, None]).astype(float)  # (centres, instances)
        return members @ bag - members.sum(axis=1, keepdims=True) * self.means_


@register("mifv")
class MIFV(CodebookModel):
    """miFV: the Fisher vector of a Gaussian mixture with diagonal covariances."""

    saved: ClassVar = ("priors", "means", "deviations", "line")

    def _cluster(self, instances: np.ndarray, centres: int) -> None:
        from sklearn.mixture import GaussianMixture

        # The floor, relative to the data, keeps a feature that is constant in one cluster from ruling the code.
        floor = 1e-2 * instances.var(axis=0).mean() + 1e-12
        mixture = GaussianMixture(centres, covariance_type="diag", reg_covar=floor, random_state=library_seed(self))
        mixture.fit(instances)
        self.priors_ = mixture.weights_
        self.means_ = mixture.means_
        self.deviations_ = np.sqrt(mixture.covariances_)

    def _encode(self, bag: np.ndarray) -> np.ndarray:
        z = (bag[:, None] - self.means_) / self.deviations_  # (instances, centres, features)
        log_densities = np.log(self.priors_) - np.log(self.deviations_).sum(axis=1) - np.square(z).sum(axis=2) / 2
        posteriors = softmax(log_densities, axis=1)  # (instances, centres)
        # The log-likelihood's gradients, with one row per centre.
        by_prior = (posteriors - self.priors_).sum(axis=0)[:, None]
        by_mean = np.einsum("ik,ikf->kf", posteriors, z)
        by_deviation = np.einsum("ik,ikf->kf", posteriors, z * z - 1) / 2**0.5
        return np.hstack([by_prior, by_mean, by_deviation]) / np.sqrt(self.priors_)[:, None]
