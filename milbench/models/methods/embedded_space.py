"""Methods that turn each bag into one vector, and classify the vectors."""

from typing import ClassVar, Literal

import numpy as np
from scipy.special import softmax

from milbench.bags import Bags, dense
from milbench.models.base import Examples, Model
from milbench.models.fitting import library_seed
from milbench.models.methods.bag_matrix import BagMatrixModel
from milbench.models.numerics import distances
from milbench.models.numerics.distances import RBFModel, min_min, rbf, singletons
from milbench.models.numerics.footprint import dense_bytes, resident_bytes
from milbench.models.numerics.solvers import LINEAR, Linear, fit_linear_svm, fit_standardised
from milbench.models.parameters import Count, Positive
from milbench.models.specs.registry import register


@register("miles")
class MILES(RBFModel):
    """Describes a bag by its similarity to every training instance, and lets a sparse SVM pick among them."""

    C: Positive = 1.0

    paper: ClassVar = "Chen, Bi and Wang 2006: MILES, multiple-instance learning via embedded instance selection"
    departures: ClassVar = (
        "The L1-penalised SVM has the squared hinge loss (liblinear), not the linear program's hinge."
    )
    grid: ClassVar = {"width": (0.25, 1.0, 4.0), "C": (0.3, 1.0, 10.0)}
    saved: ClassVar = ("gamma", "prototypes", "line")

    def _embed(self, bags: Bags) -> np.ndarray:
        return rbf(min_min(bags, singletons(self.prototypes_)), self.gamma_)

    def _fit(self, train: Examples) -> None:
        bags, y, weight = train.bags, train.y, train.weight
        self.prototypes_ = bags.instances
        self._choose_gamma(self.prototypes_)
        embedded = self._embed(bags)
        # Centred, because liblinear penalises the intercept and converges slowly on all-positive columns.
        means = embedded.mean(axis=0)
        embedded -= means
        line = fit_linear_svm(embedded, y, weight, self.C, "l1", library_seed(self))
        chosen = np.union1d(np.flatnonzero(line.coefficients), [0])
        self.prototypes_ = self.prototypes_[chosen]
        self.line_ = Linear(line.coefficients[chosen], line.intercept - float(means @ line.coefficients))

    def _score(self, bags: Bags) -> np.ndarray:
        return self.line_(self._embed(bags))

    def estimate_memory(self, bags: Bags) -> float:
        return super().estimate_memory(bags) + 48.0 * len(bags) * bags.n_instances


@register("mind")
class MInD(BagMatrixModel):
    """Describes a bag by its dissimilarity to every training bag, for logistic regression."""

    distance: Literal["meanmin", "minmin", "meanmean", "hausdorff"] = "meanmin"
    C: Positive = 1.0

    paper: ClassVar = "Cheplygina, Tax and Loog 2015: Multiple instance learning with bag dissimilarities"
    departures: ClassVar = (
        "Instance distances are squared. The regression is L2-penalised, on z-scored dissimilarities."
    )
    grid: ClassVar = {"C": (0.01, 0.1, 1.0, 10.0)}
    saved: ClassVar = ("bags", "resolution", "line")
    tasks: ClassVar = tuple(LINEAR)
    link: ClassVar = "logit"

    def _embed(self, bags: Bags) -> np.ndarray:
        measures = {
            "meanmin": distances.mean_min,
            "minmin": distances.min_min,
            "meanmean": distances.mean_mean,
            "hausdorff": distances.hausdorff,
        }
        values = measures[self.distance](bags, self.bags_)
        # Where bags share an instance the distance is rounding error, which z-scoring would turn into a feature.
        return np.where(values < self.resolution_, 0, values)

    def _training_matrix(self, bags: Bags) -> np.ndarray:
        self.bags_, self.resolution_ = bags, 1e-5 / distances.scale_gamma(bags.instances)
        return self._embed(bags)

    def _solve(self, matrix: np.ndarray, y: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, Linear]:
        return np.arange(len(y)), fit_standardised(LINEAR[self.task_], matrix, y, weight, self.C)

    def _score(self, bags: Bags) -> np.ndarray:
        return self.line_(self._embed(bags))


@register("covcoef")
class CovCoef(Model):
    """Describes a bag by the covariances of its features, for logistic regression."""

    C: Positive = 1.0

    paper: ClassVar = "Cheplygina and Tax 2015: Characterizing multiple instance datasets"
    departures: ClassVar = "The regression is L2-penalised, on centred covariances with one common scale."
    grid: ClassVar = {"C": (0.0001, 0.01, 1.0)}
    saved: ClassVar = ("columns", "line")
    tasks: ClassVar = tuple(LINEAR)
    link: ClassVar = "logit"
    revision: ClassVar = 2

    def _embed(self, bag: np.ndarray, upper: np.ndarray) -> np.ndarray:
        centred = bag[:, self.columns_] - bag.mean(axis=0, dtype=np.float64)[self.columns_]
        return (centred.T @ centred)[upper] / len(bag)

    def _fit(self, train: Examples) -> None:
        bags, y, weight = train.bags, train.y, train.weight
        self.columns_ = np.union1d(np.flatnonzero(sum(np.ptp(bag, axis=0) for bag in bags)), [0])
        upper = ~np.tri(len(self.columns_), k=-1, dtype=bool)
        embedded = np.empty((len(bags), upper.sum()), np.float32)
        for row, bag in zip(embedded, bags, strict=True):
            row[:] = self._embed(bag, upper)
        self.line_ = fit_standardised(LINEAR[self.task_], embedded, y, weight, self.C, each_column=False)

    def _score(self, bags: Bags) -> np.ndarray:
        upper = ~np.tri(len(self.columns_), k=-1, dtype=bool)
        return np.array([self.line_(self._embed(bag, upper)) for bag in bags])

    def estimate_memory(self, bags: Bags) -> float:
        return 5 * resident_bytes(bags) + (4.0 * len(bags) + 40) * bags.n_features**2

    def estimate_cost(self, bags: Bags) -> float:
        return (bags.n_instances + 300.0 * len(bags)) * bags.n_features**2


class CodebookModel(Model):
    """Describes a bag by how its instances deviate from a few cluster centres, for a linear SVM."""

    centres: Count = 2
    C: Positive = 1.0

    paper: ClassVar = "Wei, Wu and Zhou 2017: Scalable algorithms for multi-instance learning"
    departures: ClassVar = "No PCA comes first, and one number of centres serves every dataset, unless tuned."
    grid: ClassVar = {"centres": (1, 2, 4), "C": (0.1, 1.0, 10.0)}
    tasks: ClassVar = tuple(LINEAR)

    def _cluster(self, instances: np.ndarray, centres: int) -> None:
        raise NotImplementedError

    def _encode(self, bag: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _embed(self, bags: Bags) -> np.ndarray:
        codes = np.array([self._encode(bag.astype(np.float64)).ravel() for bag in bags])
        codes = np.sign(codes) * np.sqrt(np.abs(codes))
        return codes / (np.linalg.norm(codes, axis=1, keepdims=True) + 1e-12)

    def _fit(self, train: Examples) -> None:
        bags, y, weight = train.bags, train.y, train.weight
        self._cluster(dense(bags.instances).astype(np.float64), min(self.centres, bags.n_instances))
        if self._task.has_classes:
            self.line_ = fit_linear_svm(self._embed(bags), y, weight, self.C, "l2", library_seed(self))
        else:
            self.line_ = LINEAR[self.task_](self._embed(bags), y, weight, self.C)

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
        nearest = (np.square(self.means_).sum(axis=1) - 2 * bag @ self.means_.T).argmin(axis=1)
        members = (nearest == np.arange(len(self.means_))[:, None]).astype(float)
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
        self.priors_, self.means_, self.deviations_ = mixture.weights_, mixture.means_, np.sqrt(mixture.covariances_)

    def _encode(self, bag: np.ndarray) -> np.ndarray:
        z = (bag[:, None] - self.means_) / self.deviations_  # (instances, centres, features)
        densities = np.log(self.priors_) - np.log(self.deviations_).sum(axis=1) - np.square(z).sum(axis=2) / 2
        shares = softmax(densities, axis=1)
        by_prior = (shares - self.priors_).sum(axis=0)[:, None]
        by_mean, by_deviation = np.einsum("ik,ikf->kf", shares, z), np.einsum("ik,ikf->kf", shares, z * z - 1) / 2**0.5
        return np.hstack([by_prior, by_mean, by_deviation]) / np.sqrt(self.priors_)[:, None]
