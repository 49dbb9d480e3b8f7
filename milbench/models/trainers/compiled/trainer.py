"""Python's side of the compiled networks: it feeds bags to the loops, all at once or streamed one by one."""

import numpy as np
from sklearn.utils.extmath import row_norms

from milbench.bags import Bags, Matrix, is_streamed, offsets_of
from milbench.models.modules.architecture import Architecture, Training, Weights
from milbench.models.trainers.compiled.adam import make_optimizer
from milbench.models.trainers.compiled.layout import Batch, Layout, aligned_zeros, make_batch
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
        schedule, weights, bags, columns = training.schedule, training.weights, training.bags, training.columns
        self.layout = layout = Layout(architecture)
        self.schedule, self.bags, self.columns, self.order, self.step = schedule, bags, columns, training.order, 0
        self.targets = np.ascontiguousarray(training.targets, np.float64)
        self.importance = training.importance.astype(np.float64) / (len(bags) if schedule.full_batch else 1)
        self.net, self.work = layout.network(weights), layout.work(int(bags.sizes.max()))
        penalised = layout.pack({name: np.array(values.ndim == 2) for name, values in weights.items()}).max(axis=1)
        self.optimizer = make_optimizer(schedule, penalised)
        self.batch, radii = None, np.ones(len(bags))
        if not is_streamed(bags):
            instances = _select(bags.instances, columns)
            self.batch = make_batch(instances, bags.offsets)
            radii = np.sqrt(
                1.0 + np.maximum.reduceat(row_norms(instances, squared=True), bags.offsets[:-1]), dtype=float
            )
        # The bound does not cover a change in the p-norm's order.
        bounded = self.batch is not None and architecture.pooling != "pnorm"
        bounds = aligned_zeros(2, layout.columns)
        self.slack = Slack(bounded, radii, np.zeros(len(bags)), np.zeros(1), layout.pack(weights), bounds)

    def train_until(self, last_step: int) -> Weights:
        take_steps = self._full_batch_steps if self.schedule.full_batch else self._one_bag_steps
        while self.step < last_step:
            stop = min(last_step, self.step + (1 if self.batch is None else STEPS_PER_CALL))
            take_steps(stop)
            self.step = stop
        return self.layout.unpack(self.net.weights)

    def _one_bag_steps(self, stop: int) -> None:
        state, order = (self.net, self.work, self.optimizer), self.order[self.step : stop]
        if self.batch is not None:
            one_bag_trainer(*state, self.batch, self.targets, self.importance, order, self.step)
        else:
            batch = _one_bag(self.bags[int(order[0])], self.columns)
            one_bag_trainer(*state, batch, self.targets[order], self.importance[order], np.zeros_like(order), self.step)

    def _full_batch_steps(self, stop: int) -> None:
        state, steps = (self.net, self.work, self.optimizer), (int(self.step), int(stop))
        if self.batch is not None:
            full_batch_trainer(*state, self.batch, self.targets, self.importance, self.slack, steps, True)
            return
        for index, bag in enumerate(self.bags):
            piece = _one_bag(bag, self.columns), self.targets[[index]], self.importance[[index]]
            full_batch_trainer(*state, *piece, self.slack, steps, index == len(self.bags) - 1)


class CompiledScorer:
    """A trained network's forward pass."""

    def __init__(self, architecture: Architecture, weights: Weights, bags: Bags, columns: np.ndarray) -> None:
        layout = Layout(architecture)
        self.net, self.work = layout.network(weights), layout.work(int(bags.sizes.max()))
        self.bags, self.columns = bags, columns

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
            shares.append(self.work.shares[0, : len(bag)].copy())
        return np.concatenate(shares)
