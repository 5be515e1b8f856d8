"""The shape of `mini`, and the checkpoint file that TabPFN loads."""

from pathlib import Path

import torch
from tabpfn.checkpoint import save_as_safetensors

# The model learned on tables of modest width, so each member gets the most telling columns of a
# wide one, and a share of the rest.
NARROW = {"max_features_per_estimator": 64}
INFERENCE = {
    "PREPROCESS_TRANSFORMS": [
        {"name": "quantile_uni_coarse", "categorical_name": "numeric", **NARROW},
        {"name": "none", "categorical_name": "onehot", "max_onehot_cardinality": 16, **NARROW},
    ],
    "MIN_UNIQUE_FOR_NUMERICAL_FEATURES": 2,
    "FEATURE_SUBSAMPLING_METHOD": "gini_feature_importance",
    "FEATURE_SUBSAMPLING_IMPORTANCE_TOP_K_COUNT": 48,
    "N_ESTIMATORS": 4,
    "SOFTMAX_TEMPERATURE": 1.0,
    "MAX_NUMBER_OF_CLASSES": 40,
    "MAX_NUMBER_OF_FEATURES": 2_000,
    "MAX_NUMBER_OF_SAMPLES": 50_000,
    "MAX_CPU_SAMPLES": 50_000,
}


def architecture(task: str) -> dict[str, int]:
    return {
        "max_num_classes": 40 if task == "classifier" else 0,
        "num_buckets": 1000,
        "embed_dim": 32,
        "dist_embed_num_blocks": 1,
        "dist_embed_num_heads": 2,
        "dist_embed_num_inducing_points": 16,
        "feat_agg_num_blocks": 2,
        "feat_agg_num_heads": 2,
        "feat_agg_num_cls_tokens": 4,
        "nlayers": 4,
        "icl_num_heads": 4,
        "icl_num_kv_heads_test": 1,
        "decoder_num_heads": 3,
        "decoder_head_dim": 32,
        "decoder_use_softmax_scaling": True,
        "softmax_scaling_mlp_hidden_dim": 16,
    }


def export(weights: dict[str, torch.Tensor], task: str, path: Path) -> None:
    checkpoint = {
        "architecture_name": "tabpfn_v3",
        "config": architecture(task),
        "inference_config": INFERENCE,
        "state_dict": weights,
    }
    save_as_safetensors(checkpoint, path)
