"""Python's side of the compiled networks: it feeds bags to the loops, all at once or streamed one by one."""

import numpy as np
from sklearn.utils.extmath import row_norms

from milbench.bags import Bags, is_streamed, offsets_of
from milbench.matrices import Matrix
from milbench.models.modules.architecture import Architecture, Training, Weights
from milbench.models.trainers.compiled.adam import make_optimizer, penalty_mask
from milbench.models.trainers.compiled.layout import VALUE, Batch, Layout, aligned_zeros, make_batch
from milbench.models.trainers.compiled.loops import Slack, full_batch_trainer, network_scorer, one_bag_trainer

# Control returns to Python this often, so that Ctrl-C is heard.
STEPS_PER_CALL = 500


def _select(instances: Matrix, columns: np.ndarray) -> Matrix:
    return instances if len(columns) == instances.shape[1] else instances[:, columns]


def _one_bag(bag: np.ndarray, columns: np.ndarray) -> Batch:
    return make_batch(_select(bag, columns), offsets_of([len(bag)]))


class CompiledTrainer:
    """Trains one network. Where it pauses makes no difference to the result."""

    def __init__(self, architecture: Architecture, training: Training) -> None:
        bags = training.bags
        self.bags = bags
        self.schedule = training.schedule
        self.columns = training.columns
        self.order = training.order
        self.step = 0
        self.targets = np.ascontiguousarray(training.targets, np.float64)
        self.importance = training.importance.astype(np.float64)
        if self.schedule.full_batch:  # its loss is the mean over the bags
            self.importance /= len(bags)

        self.layout = Layout(architecture)
        self.net = self.layout.network(training.weights)
        self.work = self.layout.work(int(bags.sizes.max()))
        penalised = self.layout.pack(penalty_mask(training.weights)).max(axis=1)
        self.optimizer = make_optimizer(self.schedule, penalised)

        self.batch: Batch | None = None  # stays None if the bags are streamed
        radii = np.ones(len(bags))
        if not is_streamed(bags):
            instances = _select(bags.instances, self.columns)
            self.batch = make_batch(instances, bags.offsets)
            longest = np.maximum.reduceat(row_norms(instances, squared=True), bags.offsets[:-1])
            radii = np.sqrt(1.0 + longest, dtype=float)
        self.slack = Slack(
            # The bound does not cover a change in the p-norm's order.
            enabled=self.batch is not None and architecture.pooling != "pnorm",
            radii=radii,
            safe_until=np.zeros(len(bags)),
            drift=np.zeros(1),
            previous=self.layout.pack(training.weights),
            bounds=aligned_zeros(2, self.layout.columns),
        )

    def train_until(self, last_step: int) -> Weights:
        take_steps = self._full_batch_steps if self.schedule.full_batch else self._one_bag_steps
        steps_per_call = 1 if self.batch is None else STEPS_PER_CALL
        while self.step < last_step:
            stop = min(last_step, self.step + steps_per_call)
            take_steps(stop)
            self.step = stop
        return self.layout.unpack(self.net.weights)

    def _one_bag_steps(self, stop: int) -> None:
        state = (self.net, self.work, self.optimizer)
        order = self.order[self.step : stop]
        if self.batch is not None:
            one_bag_trainer(*state, self.batch, self.targets, self.importance, order, self.step)
            return
        # A streamed bag is the first and only one of its batch.
        batch = _one_bag(self.bags[int(order[0])], self.columns)
        one_bag_trainer(*state, batch, self.targets[order], self.importance[order], np.zeros_like(order), self.step)

    def _full_batch_steps(self, stop: int) -> None:
        state = (self.net, self.work, self.optimizer)
        steps = (int(self.step), int(stop))
        if self.batch is not None:
            full_batch_trainer(*state, self.batch, self.targets, self.importance, self.slack, steps, True)
            return
        for index, bag in enumerate(self.bags):
            batch = _one_bag(bag, self.columns)
            is_last = index == len(self.bags) - 1
            full_batch_trainer(
                *state, batch, self.targets[[index]], self.importance[[index]], self.slack, steps, is_last
            )


class CompiledScorer:
    """A trained network's forward pass."""

    def __init__(self, architecture: Architecture, weights: Weights, bags: Bags, columns: np.ndarray) -> None:
        layout = Layout(architecture)
        self.net = layout.network(weights)
        self.work = layout.work(int(bags.sizes.max()))
        self.bags = bags
        self.columns = columns

    def _run(self, batch: Batch) -> np.ndarray:
        scores = np.empty((len(batch.offsets) - 1, self.work.logits.shape[1]))
        network_scorer(self.net, self.work, batch, scores)
        return scores

    def scores(self) -> np.ndarray:
        if is_streamed(self.bags):
            return np.concatenate([self._run(_one_bag(bag, self.columns)) for bag in self.bags])
        return self._run(make_batch(_select(self.bags.instances, self.columns), self.bags.offsets))

    def instance_weights(self) -> np.ndarray:
        shares = []
        for bag in self.bags:
            self._run(_one_bag(bag, self.columns))
            shares.append(self.work.shares[VALUE, : len(bag)].copy())
        return np.concatenate(shares)
