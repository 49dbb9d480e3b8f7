"""Our AdamW against torch's class, on tensors of every layout."""

import pytest
import torch

from milbench.models.trainers.pytorch.optimiser import AdamSettings, AdamW

LAYOUTS = {
    "contiguous": lambda values: values,
    "transposed": lambda values: values.transpose(0, 3),
    "gaps": lambda values: values[:, ::2],
    "channels last": lambda values: values.to(memory_format=torch.channels_last),
    "double": lambda values: values.double(),
    "bfloat16": lambda values: values.bfloat16(),
    "complex": lambda values: torch.complex(values, -values),
}
GRADIENTS = {
    "contiguous": lambda gradient: gradient,
    "transposed": lambda gradient: gradient.transpose(0, 1).contiguous().transpose(0, 1),
    "expanded": lambda gradient: gradient[:1].expand_as(gradient),
    "sparse": lambda gradient: gradient.to_sparse(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", GRADIENTS)
def test_it_moves_the_elements_that_torchs_does(layout, kind):
    generator = torch.Generator().manual_seed(0)
    start = torch.randn(2, 4, 3, 5, generator=generator)
    found = LAYOUTS[layout](start.clone())
    expected = found.clone().contiguous()
    ours = AdamW([found], [True], AdamSettings(0.1, decoupled=0.2))
    torchs = torch.optim.AdamW([expected], 0.1, weight_decay=0.2)
    for _ in range(3):
        gradient = GRADIENTS[kind](torch.randn(found.shape, generator=generator, dtype=found.dtype))
        expected.grad = gradient.to_dense().contiguous().clone()
        ours.step([gradient])
        torchs.step()
    torch.testing.assert_close(found, expected)


def test_a_weight_that_overlaps_itself_is_refused_as_torch_refuses_it():
    weight = torch.ones(1).expand(5)
    with pytest.raises(RuntimeError, match="single memory location"):
        AdamW([weight], [True], AdamSettings(0.1)).step([torch.ones(5)])
