"""Checkpoints with random weights, made through the real libraries. The tests use tiny ones."""

import dataclasses
import json

import torch
from safetensors.torch import save_file
from tabpfn.architectures import ARCHITECTURES
from tabpfn.checkpoint import save_as_safetensors
from tabpfn.constants import ModelVersion
from tabpfn.inference_config import InferenceConfig

TABPFN = {
    f"v{version}": f"tabpfn_v{version.replace('.', '_')}"
    for version in ("2", "2.5", "2.6", "3", "3.5")
}
FAMILIES = [*TABPFN, "tabicl", "tabdpt"]
TINY_V2 = {"nlayers": 2, "emsize": 24, "nhead": 2}
TINY_V3 = {
    "nlayers": 2,
    "embed_dim": 32,
    "dist_embed_num_blocks": 2,
    "dist_embed_num_heads": 2,
    "dist_embed_num_inducing_points": 8,
    "feat_agg_num_blocks": 2,
    "feat_agg_num_heads": 2,
    "feat_agg_num_cls_tokens": 4,
}


def random_checkpoint(family, folder, regression=False, tiny=True, **config):
    torch.manual_seed(0)
    stem = folder / f"random-{family}-{'regressor' if regression else 'classifier'}"
    make = {"tabicl": _tabicl, "tabdpt": _tabdpt}.get(family, _tabpfn)
    return make(family, stem, regression, tiny, config)


def _state(model):
    # Output projections start at zero, which would hide every edit.
    for parameter in model.parameters():
        if not parameter.any():
            torch.nn.init.normal_(parameter, std=0.3 / parameter.shape[-1] ** 0.5)
    return model.state_dict()


def _tabpfn(family, stem, regression, tiny, overrides):
    config = {"num_buckets": 100, "max_num_classes": 0 if regression and family != "v3.5" else 10}
    if tiny:
        config |= TINY_V2 if "v2" in family else TINY_V3
    config |= overrides
    architecture = ARCHITECTURES[TABPFN[family]]
    state = _state(architecture.get_architecture(architecture.parse_config(config)[0]))
    if regression and "v2" in family:
        state["criterion.borders"] = torch.linspace(-5, 5, config["num_buckets"] + 1)
        state["criterion.losses_per_bucket"] = torch.zeros(config["num_buckets"])
    checkpoint = {"config": config, "state_dict": state} | _official_header(family, regression)
    path = stem.with_name(f"{stem.name}.safetensors")
    save_as_safetensors(checkpoint, path)
    return path


def _official_header(family, regression):
    """The entries of an official checkpoint, as far as TabPFN's source and README show them."""
    # v2 and v2.5 store no settings: the library knows them by these names.
    if family == "v2":
        return {}
    if family == "v2.5":
        return {"architecture_name": "base"}
    # Later ones store their own. What the library does not tell of them is taken from v2.5.
    task = "regression" if regression else "multiclass"
    settings = dataclasses.asdict(InferenceConfig.get_default(task, ModelVersion.V2_5))
    if family == "v3.5":
        settings |= {"MAX_NUMBER_OF_SAMPLES": 1_000_000, "MAX_NUMBER_OF_FEATURES": 20_000}
        for step in settings["PREPROCESS_TRANSFORMS"]:
            step["max_features_per_estimator"] = 768
    return {"architecture_name": TABPFN[family], "inference_config": settings}


def _tabicl(family, stem, regression, tiny, overrides):
    from tabicl._model.tabicl import TabICL

    config = {"max_classes": 0 if regression else 10}
    if tiny:
        config |= {"embed_dim": 16, "col_num_inds": 8, "icl_num_blocks": 2}
        config |= dict.fromkeys(("col_num_blocks", "row_num_blocks"), 1)
        config |= dict.fromkeys(("col_nhead", "row_nhead", "icl_nhead"), 2)
    config |= overrides
    path = stem.with_suffix(".ckpt")
    torch.save({"config": config, "state_dict": _state(TabICL(**config))}, path)
    return path


def _tabdpt(family, stem, regression, tiny, overrides):
    from tabdpt.model import TabDPTModel

    # The package states no sizes; the large ones are a plausible stand-in.
    width, layers, heads, columns = (32, 2, 2, 16) if tiny else (512, 16, 8, 100)
    shared = {
        "enc_cell_dim": 8,
        "regression_bin_count": 200,
        "regression_bin_min": -5.0,
        "regression_bin_max": 5.0,
    }
    shared |= {
        "nhead": heads,
        "nlayers": layers,
        "y_encoder_dim": 8,
        "num_col_attn_layers": 0,
        "n_thinking_rows": 3,
    }
    model = TabDPTModel(
        dropout=0,
        n_out=10,
        nhid=2 * width,
        ninp=width,
        num_features=columns,
        base_len=16,
        max_len=4096,
        **shared,
    )
    sizes = {
        "max_num_classes": 10,
        "ff_dim": 2 * width,
        "emsize": width,
        "max_num_features": columns,
    }
    sizes |= {"min_eval_context": 16, "max_eval_context": 4096}
    config = {"training": {"dropout": 0}, "env": {"device": "cpu"}, "model": shared | sizes}
    path = stem.with_suffix(".safetensors")
    save_file(_state(model), path, metadata={"cfg": json.dumps(config)})
    return path
