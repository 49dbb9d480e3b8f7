"""Getting bags to the device: they stay there while there is room, and the others are read ahead of their turn."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from milbench.bags import Bags, stored_bag
from milbench.memory import available_memory
from milbench.models.trainers.pytorch.module_recipe.inputs import Bag

READERS = 2  # threads; a DataLoader's processes would each copy a bag once more, and start anew for each order
BAGS_AHEAD = 4
KEPT_SHARE = 0.5  # of the device's free memory


class Link:
    """The plain way to a device: each bag is copied when its turn comes."""

    reads_ahead = False

    def __init__(self, device: str) -> None:
        self.device = torch.device(device)

    def free_bytes(self) -> int:
        """For keeping bags. The CPU has them already, and an Apple GPU shares its memory."""
        return 0 if self.device.type == "cpu" else available_memory()

    def send(self, values: np.ndarray) -> Tensor:
        """A finished copy on the device, of the same type."""
        return torch.from_numpy(np.array(values)).to(self.device)

    def receive(self, values: Tensor) -> None:
        """The thread that trains is about to use what `send` gave."""

    def mark(self) -> Callable[[], None]:
        """A function that waits for the work that the device has been given up to now."""
        return lambda: None


class CudaLink(Link):
    """Other threads copy through pinned memory, on a stream of their own, while the device goes on training."""

    reads_ahead = True

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.side_stream = torch.cuda.Stream(self.device)

    def free_bytes(self) -> int:
        free, _ = torch.cuda.mem_get_info(self.device)
        # torch holds on to what an earlier fit has freed.
        return free + torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)

    def send(self, values: np.ndarray) -> Tensor:
        # A new thread starts on the first GPU, which may be another worker's.
        with torch.cuda.device(self.device), torch.cuda.stream(self.side_stream):
            pinned = torch.empty(values.shape, dtype=getattr(torch, values.dtype.name), pin_memory=True)
            np.copyto(pinned.numpy(), values)
            copy = pinned.to(self.device, non_blocking=True)
        # Only this thread waits. After that the copy is whole, and torch may use the pinned buffer again.
        self.side_stream.synchronize()
        return copy

    def receive(self, values: Tensor) -> None:
        # Or else a later copy could be given this memory while training still reads it.
        values.record_stream(torch.cuda.current_stream(self.device))

    def mark(self) -> Callable[[], None]:
        return torch.cuda.current_stream(self.device).record_event().synchronize


def link_to(device: str) -> Link:
    return CudaLink(device) if torch.device(device).type == "cuda" else Link(device)


class Feed:
    """Gives bags by their places, which are counted through the parts.

    With `keep`, a bag may be given again, so nothing may write into it. Scaling makes the copy that a module gets.
    """

    def __init__(self, parts: Sequence[Bags], device: str, keep: bool = False) -> None:
        self.link = link_to(device)
        self.room = KEPT_SHARE * self.link.free_bytes() if keep else 0.0
        self.kept: dict[int, Bag] = {}
        self._locations = []
        for bags in parts:
            for index, first_row in enumerate(bags.offsets[:-1].tolist()):
                self._locations.append((bags, index, first_row))

    def through(self, places: Sequence[int]) -> closing[Generator[tuple[int, Bag], None, None]]:
        """A context with each of these distinct places and its bag, in float32. Leaving it ends the reading."""
        return closing(self._bags(places))

    def _bags(self, places: Sequence[int]) -> Generator[tuple[int, Bag], None, None]:
        missing = [place for place in places if place not in self.kept]
        arrivals = self._read_ahead(missing) if self.link.reads_ahead else (self._read(place) for place in missing)
        with closing(arrivals):
            for place in places:
                bag = self.kept.get(place)
                if bag is None:
                    bag = next(arrivals)
                    self._take_in(place, bag)
                yield place, bag if bag.x.dtype == torch.float32 else Bag(bag.x.float(), bag.coords)

    def _take_in(self, place: int, bag: Bag) -> None:
        size = 0
        for values in bag:
            if values is not None:
                self.link.receive(values)
                size += values.nbytes
        # Every epoch needs every bag, so to drop one for another would gain nothing.
        if size <= self.room:
            self.room -= size
            self.kept[place] = bag

    def _read_ahead(self, places: Sequence[int]) -> Generator[Bag, None, None]:
        readers = ThreadPoolExecutor(READERS, thread_name_prefix="milbench-feed")
        waiting = iter(places)
        under_way: deque[Future[Bag]] = deque()
        try:
            for _ in places:
                for place in islice(waiting, BAGS_AHEAD + 1 - len(under_way)):
                    under_way.append(readers.submit(self._read_after, self.link.mark(), place))
                yield under_way.popleft().result()
        finally:
            readers.shutdown(cancel_futures=True)

    def _read_after(self, wait_for_device: Callable[[], None], place: int) -> Bag:
        # Training only queues its work. If reading kept pace with that, bags would pile up on a slower device.
        wait_for_device()
        return self._read(place)

    def _read(self, place: int) -> Bag:
        bags, index, first_row = self._locations[place]
        x = self.link.send(stored_bag(bags, index))
        if bags.coords is None:
            return Bag(x, None)
        coords = bags.coords[first_row : first_row + len(x)]
        if np.isnan(coords).any():
            return Bag(x, None)
        return Bag(x, self.link.send(coords.astype(np.float32)))
