"""The slide-level modules: `outputs` against torchmil 1.0.2 with the same weights, `steps` and `memory`.

Name the parts to run, or none for all. Only `outputs` needs torchmil.
"""

import inspect
import resource
import statistics
import sys
import time
from unittest.mock import patch

import numpy as np
import torch
from measuring import python
from torch import nn

from milbench.models.modules.abmil import ABMIL
from milbench.models.modules.acmil import ACMIL
from milbench.models.modules.clam import CLAM, CLAMMultiBranch
from milbench.models.modules.dsmil import DSMIL
from milbench.models.modules.dtfd import DTFD
from milbench.models.modules.ilra import ILRA
from milbench.models.modules.pooling import MaxMIL, MeanMIL
from milbench.models.modules.rrt import RRT
from milbench.models.modules.transmil import TransMIL
from milbench.models.modules.wikg import WiKG

FEATURES = 192
LABEL = torch.tensor(1)


def criterion(logits):
    return nn.functional.softplus(-logits[0])


def as_attention_pool(attend):
    """Our gated attention's weights, in torchmil's layer."""
    from torchmil.nn import AttentionPool

    pool = AttentionPool(attend.project.in_features, attend.score.in_features, gated=True)
    halves = zip(attend.project.weight.chunk(2), attend.project.bias.chunk(2), strict=True)
    for layer, (weight, bias) in zip((pool.fc1, pool.fc_gated), halves, strict=True):
        layer.module.load_state_dict({"weight": weight, "bias": bias})
    pool.fc2.load_state_dict(attend.score.state_dict())
    return pool


def abmil_pairs(x):
    from torchmil import models

    ours = ABMIL(FEATURES, 1).eval()
    theirs = models.ABMIL((FEATURES,), feat_ext=ours.embed)
    theirs.pool, theirs.classifier = as_attention_pool(ours.attend), ours.output
    result, (logits, scores) = ours(x), theirs.eval()(x[None], return_att=True)
    yield "logit", result["logits"], logits
    yield "attention", result["instance_scores"], scores[0].softmax(dim=0)


def clam_pairs(x):
    from torchmil import models
    from torchmil.nn import utils

    ours = CLAM(FEATURES, 1, bag_weight=0.5, subtyping=True).eval()
    theirs = models.CLAM_SB((FEATURES,), k_sample=8, feat_ext=ours.embed)
    theirs.pool, theirs.classifier = as_attention_pool(ours.attend), ours.output
    margins = ours.clustering.classify
    for layer, weight, bias in zip(theirs.inst_classifiers, margins.weight, margins.bias, strict=True):
        layer.module.load_state_dict(
            {"weight": torch.stack([-weight, weight]) / 2, "bias": torch.stack([-bias, bias]) / 2}
        )
    result, (logits, scores, h) = ours(x, LABEL), theirs.eval()(x[None], return_att=True, return_emb=True)
    yield "logit", result["logits"], logits
    yield "attention", result["instance_scores"], scores[0].softmax(dim=0)
    # torchmil adds up the two classes' losses, where CLAM's authors take their mean.
    yield "clustering loss as released", result["loss"], theirs.compute_inst_loss(scores, h, LABEL[None]) / 2
    # Its SVM loss gets the labels as a column, which broadcasts the margins to (instances, instances, 2).
    with patch.object(utils, "delta", lambda y, *rest, delta=utils.delta: delta(y.flatten(), *rest)):
        yield "clustering loss with flat labels", result["loss"], theirs.compute_inst_loss(scores, h, LABEL[None]) / 2


def dtfd_pairs(x):
    from torchmil import models

    ours = DTFD(FEATURES, 1).eval()
    theirs = models.DTFDMIL((FEATURES,), n_groups=4, distill_mode="afs", feat_ext=ours.embed)
    theirs.attention_pool, theirs.classifier = as_attention_pool(ours.first_attend), ours.first_output
    theirs.u_attention_pool, theirs.u_classifier = as_attention_pool(ours.second_attend), ours.second_output
    result = ours(x, criterion)
    # torchmil shuffles a bag and cuts it into runs. Without the shuffle, this order gives it our pseudo-bags.
    ranked = x[result["instance_scores"].argsort(descending=True)]
    dealt = torch.cat([ranked[start::4] for start in range(4)])
    with patch.object(np.random, "shuffle"):
        logits, losses = theirs.eval().compute_loss(LABEL[None], dealt[None])
    yield "logit", result["logits"], logits
    yield "first tier's loss", result["loss"], losses["BCEWithLogitsLoss_t2"]


def transmil_pairs(x):
    from torchmil import models

    ours = TransMIL(FEATURES, 1).eval()
    tokens = int(np.ceil(np.sqrt(len(x)))) ** 2 + 1
    # With one landmark per token and a converged inverse, torchmil's attention is exact, as ours is on short bags.
    nystrom = {"n_landmarks": 256} if tokens > 256 else {"n_landmarks": tokens, "pinv_iterations": 40}
    theirs = models.TransMIL((FEATURES,), n_heads=8, feat_ext=ours.embed, **nystrom)
    theirs.cls_token.copy_(ours.class_token)
    theirs.norm, theirs.classifier = ours.norm, ours.output
    for layer, own in zip(theirs.layers, (ours.first, ours.second), strict=True):
        layer.norm1, layer.att_module.qkv_nn, layer.att_module.out_proj = own.norm, own.project, own.output
        own.value_skip.weight.zero_()  # torchmil has no convolution of the values
    for layer, own in zip(theirs.pos_layer.children(), ours.position.children(), strict=True):
        layer.weight, layer.bias = own.weight, own.bias
    yield "logit", ours(x)["logits"], theirs.eval()(x[None])


@torch.no_grad()
def outputs():
    torch.set_default_dtype(torch.float64)
    for name, pairs in (
        ("abmil", abmil_pairs),
        ("clam", clam_pairs),
        ("dtfd", dtfd_pairs),
        ("transmil", transmil_pairs),
    ):
        for instances in (41, 600):
            for what, ours, theirs in pairs(torch.randn(instances, FEATURES)):
                print(f"{name}, {instances} instances, {what}: differs by {(ours - theirs).abs().max():.0e}")
    torch.set_default_dtype(torch.float32)


def step_seconds(module, x, steps):
    """The processor time of each training step."""
    optimizer = torch.optim.AdamW(module.parameters(), lr=2e-4, fused=True)
    offered = {"label": LABEL, "criterion": criterion}
    arguments = {name: offered[name] for name in inspect.signature(module.forward).parameters if name in offered}
    for _ in range(steps):
        started = time.process_time()
        optimizer.zero_grad()
        result = module(x, **arguments)
        (criterion(result["logits"]) + result.get("loss", 0)).backward()
        optimizer.step()
        yield time.process_time() - started


def steps():
    for kind in (MeanMIL, MaxMIL, ABMIL, DSMIL, ACMIL, CLAM, CLAMMultiBranch, DTFD, WiKG, TransMIL, RRT, ILRA):
        seconds = statistics.median(step_seconds(kind(FEATURES, 1), torch.randn(40, FEATURES), 30))
        print(f"{kind.__name__}, 40 x {FEATURES}: {1000 * seconds:.1f} ms per step")


def large_bag():
    ballast = torch.ones(125_000_000)  # 0.5 GB, for what a whole run holds besides torch
    # The second step also holds the optimizer's state.
    *_, seconds = step_seconds(TransMIL(1024, 1), torch.randn(20_000, 1024), 2)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # Linux counts it in KiB
    print(f"TransMIL, 20,000 x 1,024: {seconds:.1f} s per step")
    print(f"The process peaked at {peak / 1e9:.2f} GB, with {ballast.nbytes / 1e9} GB of ballast")


def memory():
    print(python(__file__, "large_bag").out, end="")


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    parts = {part.__name__: part for part in (outputs, steps, memory, large_bag)}
    for name in sys.argv[1:] or ("outputs", "steps", "memory"):
        parts[name]()
