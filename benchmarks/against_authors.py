"""A slide-level model against its authors' code, with the same weights, in double precision.

    python benchmarks/against_authors.py FOLDER MODEL

MODEL is acmil, clam-mb, dsmil-slide, ilra, rrt or wikg. FOLDER holds a clone of its repository, as docs/slide-models.md
names it. A run takes one model, since the repositories' packages share names. Some need timm, einops,
pytorch_lightning or torch_geometric.
"""

import sys
from functools import partial
from importlib import import_module
from itertools import combinations
from pathlib import Path
from types import SimpleNamespace

import torch
from torch.nn.functional import cross_entropy, one_hot

from milbench.models.modules.acmil import ACMIL
from milbench.models.modules.clam import CLAMMultiBranch
from milbench.models.modules.dsmil import DSMIL
from milbench.models.modules.ilra import ILRA
from milbench.models.modules.rrt import RRT, Regions
from milbench.models.modules.wikg import WiKG

FEATURES = 192
CLASSES = 3
LABEL = torch.tensor(1)


def authors(repository, module):
    sys.path[0] = str(Path(sys.argv[1]) / repository)  # in place of this folder, whose modules.py would hide theirs
    return import_module(module)


def disturbed(module):
    """No weight stays at 0 or 1, where a slip could hide."""
    for weights in module.parameters():
        weights += 0.03 * torch.randn_like(weights)
    return module.eval()


def copy(*pairs):
    for ours, theirs in pairs:
        ours.weight.copy_(theirs.weight.reshape_as(ours.weight))
        if ours.bias is not None:
            ours.bias.copy_(theirs.bias)


def stacked(layers):
    """Several layers of one input as a single one."""
    weight = torch.cat([layer.weight for layer in layers])
    bias = torch.cat([layer.bias for layer in layers])
    return SimpleNamespace(weight=weight, bias=bias)


def acmil(x):
    """In training, where the same seed masks the same instances."""
    sizes = SimpleNamespace(D_feat=FEATURES, D_inner=256, n_class=CLASSES, n_token=5)
    code = authors("ACMIL", "architecture.transformer")
    theirs = disturbed(code.ACMIL_GA(sizes, n_token=5, n_masked_patch=10, mask_drop=0.6)).train()
    ours = ACMIL(FEATURES, CLASSES).train()
    attention = theirs.attention
    copy((ours.embed[0], theirs.dimreduction.fc1), (ours.output, theirs.Slide_classifier.fc))
    copy((ours.attend.project, stacked([attention.attention_V[0], attention.attention_U[0]])))
    copy((ours.attend.score, attention.attention_weights))
    copy((ours.branch_outputs, stacked([branch.fc for branch in theirs.classifier])))
    torch.manual_seed(1)
    branch_logits, logits, scores = theirs(x[None])
    torch.manual_seed(1)
    result = ours(x, criterion=partial(cross_entropy, target=LABEL))
    yield "logits", result["logits"], logits

    # Their losses are inside a training script, so they are restated here on their outputs.
    weights = scores[0].softmax(dim=1)
    similarities = [torch.cosine_similarity(*pair, dim=0) for pair in combinations(weights, 2)]
    branch_loss = cross_entropy(branch_logits, LABEL.expand(len(branch_logits)))
    yield "extra loss", result["loss"], torch.stack(similarities).mean() + branch_loss


def smooth_svm(logits, targets):
    """With a margin and a temperature of 1. The authors take it from another package."""
    is_own = one_hot(targets, 2)
    return ((logits + 1 - is_own).logsumexp(dim=1) - (logits * is_own).sum(dim=1)).mean()


def clam_mb(x):
    code = authors("CLAM/models", "model_clam")
    theirs = disturbed(code.CLAM_MB(n_classes=CLASSES, instance_loss_fn=smooth_svm, subtyping=True, embed_dim=FEATURES))
    ours = CLAMMultiBranch(FEATURES, CLASSES, bag_weight=0.5, subtyping=True).eval()
    embed, *_, attention = theirs.attention_net
    copy((ours.embed[0], embed), (ours.output, stacked(theirs.classifiers)))
    copy((ours.attend.project, stacked([attention.attention_a[0], attention.attention_b[0]])))
    copy((ours.attend.score, attention.attention_c))
    pairs = stacked(theirs.instance_classifiers)
    ours.clustering.classify.weight.copy_(pairs.weight[1::2] - pairs.weight[::2])
    ours.clustering.classify.bias.copy_(pairs.bias[1::2] - pairs.bias[::2])
    logits, *_, extra = theirs(x, LABEL, instance_eval=True)
    result = ours(x, LABEL)
    yield "logits", result["logits"], logits
    yield "extra loss", result["loss"], extra["instance_loss"]


def dsmil(x):
    code = authors("dsmil-wsi", "dsmil")
    theirs = disturbed(code.MILNet(code.FCLayer(FEATURES, CLASSES), code.BClassifier(FEATURES, CLASSES)))
    ours = DSMIL(FEATURES, CLASSES).eval()
    stream = theirs.b_classifier
    copy((ours.classify, theirs.i_classifier.fc[0]), (ours.output, stream.fcc))
    copy((ours.query[0], stream.q[0]), (ours.query[2], stream.q[2]))
    instance_logits, logits, weights, _ = theirs(x)
    result = ours(x, criterion=torch.sum)
    yield "logits", result["logits"], logits
    yield "attention", result["instance_scores"], weights
    yield "top instances' logits", result["loss"], instance_logits.amax(dim=0).sum()


def rrt(x):
    theirs = disturbed(authors("RRT-MIL", "modules.rrt").RRTMIL(input_dim=FEATURES, n_classes=CLASSES))
    ours = RRT(FEATURES, CLASSES).eval()
    encoder = theirs.online_encoder
    for own, layer in ((ours.within, encoder.layers[0]), (ours.across, encoder.cr_msa)):
        copy((own.norm, layer.norm), (own.project, layer.attn.attn.qkv), (own.output[0], layer.attn.attn.proj))
        layer.attn.region_num = Regions(len(x), ours.regions).per_side  # their own 8, unless the bag is small
    pool = theirs.pool_fn.attention.attention
    copy((ours.embed[0], theirs.patch_to_emb[0]), (ours.within.position, encoder.layers[0].attn.attn.pe))
    copy((ours.norm, encoder.norm), (ours.attend[0], pool[0]), (ours.attend[2], pool[2]))
    copy((ours.output, theirs.predictor))
    ours.across.directions.copy_(encoder.cr_msa.attn.phi)
    logits, weights = theirs(x[None], return_attn=True)
    yield "logits", ours(x)["logits"], logits
    yield "attention", ours(x)["instance_scores"], weights


def wikg(x):
    theirs = disturbed(authors("WiKG", "model").WiKG(FEATURES, n_classes=CLASSES, pool="mean"))
    ours = WiKG(FEATURES, CLASSES).eval()
    copy((ours.embed[0], theirs._fc1[0]), (ours.head, theirs.W_head), (ours.tail, theirs.W_tail))
    copy((ours.from_sum, theirs.linear1), (ours.from_product, theirs.linear2))
    copy((ours.output[0], theirs.norm), (ours.output[1], theirs.fc))
    yield "logits", ours(x)["logits"], theirs(x[None])


def copy_cross_attention(ours, theirs):
    inner = theirs.multihead_attn
    thirds = zip(inner.in_proj_weight.chunk(3), inner.in_proj_bias.chunk(3), strict=True)
    for own, (weight, bias) in zip((ours.query, ours.key[1], ours.value[1]), thirds, strict=True):
        copy((own, SimpleNamespace(weight=weight, bias=bias)))
    copy((ours.embed, theirs.fc_q), (ours.key[0], theirs.fc_k), (ours.value[0], theirs.fc_v))
    copy((ours.join, inner.out_proj), (ours.refine, theirs.fc_o))
    if theirs.gate is not None:
        copy((ours.gate[0], theirs.gate[0]))


def ilra(x):
    theirs = disturbed(authors("low_rank_wsi", "models.ilra").ILRA(feat_dim=FEATURES, n_classes=CLASSES))
    ours = ILRA(FEATURES, CLASSES).eval()
    for own, block in zip(ours.blocks, theirs.gab_blocks, strict=True):
        own.latent.copy_(block.latent[0])
        copy_cross_attention(own.gather, block.project_forward)
        copy_cross_attention(own.spread, block.project_backward)
    ours.seed.copy_(theirs.pooling.S[0])
    copy_cross_attention(ours.pool, theirs.pooling.mha)
    copy((ours.output, theirs.classifier))
    yield "logits", ours(x)["logits"], theirs(x[None])[0]


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    torch.set_grad_enabled(False)
    comparisons = {"acmil": acmil, "clam-mb": clam_mb, "dsmil-slide": dsmil, "ilra": ilra, "rrt": rrt, "wikg": wikg}
    for instances in (41, 600):
        for what, ours, theirs in comparisons[sys.argv[2]](torch.randn(instances, FEATURES)):
            print(f"{instances} instances, {what}: differs by {(ours - theirs).abs().max():.0e}")
