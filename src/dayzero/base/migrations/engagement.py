"""Migrations of the section of a model file that holds one of the engagement models."""

from typing import NamedTuple

import numpy as np

from dayzero.base.arrays import Arrays, Metadata, Packed, prefixed, under

# Format 1 gave features by position. These are its columns, by the names that format 2 gives them.
_COUNTS = (
    *(f"{what}{speed}" for speed in ("", "_slow", "_fast", "_now") for what in ("rate", "count")),
    *("since_first", "since_last", "gap"),
    *(f"{what}_{number}" for what in ("trend", "surprise") for number in range(4)),
)
_GROUPS = ("context", "text", "tags", "category", "number", "minhash_2", "minhash_4", "minhash_10", "repeat")
_USER = (
    *(f"user_{name}" for name in _COUNTS),
    *("exposure_bias", "exposure_popularity", "exposure_tokens", "exposure_age"),
    *("user_bias", "user_conformity", "user_popularity_slope", "user_variance"),
)
_ITEM = ("item_age", *(f"item_{name}" for name in _COUNTS))
_PAIR = (
    *_ITEM,
    *("token_logit", "taste_match", "taste_logit", "affinity_logit", "item_bias", "item_variance"),
    *("logit_plain", "logit_bold", "factors_bold", "logit_steady", "factors_steady"),
    *(f"{group}_{what}" for group in _GROUPS for what in ("weight", "evidence", "trend")),
)


class _Format1Model(NamedTuple):
    """What format 1 left to a model's name."""

    parts: tuple[str, ...]
    user_features: tuple[str, ...]
    pair_features: tuple[str, ...]
    head: str = ""
    depth: int = 2


_MODELS = {
    "auto": _Format1Model(("counts", "history", "learners"), _USER, _PAIR, "auto"),
    "lwa": _Format1Model(("counts", "history"), _USER[:1], (), "lwa"),
    "lwa-star": _Format1Model(("counts", "history"), _USER[:1], (), "lwa-star"),
    "nlba": _Format1Model(("counts", "history"), _USER[:1], (), "nlba"),
    "base": _Format1Model(("counts",), _USER[:2], _ITEM[:10], "base"),
    "mf": _Format1Model(("counts",), _USER[:2], _ITEM[:10], "mf", depth=1),
    "mf-deep": _Format1Model(("counts",), _USER[:2], _ITEM[:10], "mf", depth=5),
    "popular": _Format1Model(("counts",), (), ("item_rate_slow",)),
    "user-rate": _Format1Model(("counts",), ("user_rate",), ()),
    "trees": _Format1Model(("counts", "history"), _USER, _ITEM),
}

_WORLD = np.dtype(
    [
        ("half_lives", np.float64, 3),
        ("usual_odds", np.float64),
        ("window", np.int64),
        ("seed", np.int64),
        ("reservoir", np.bool_),
        ("learning", np.bool_),
        ("likes_only", np.bool_),
        ("events", np.int64),
        ("users", np.int64),
        ("items", np.int64),
        ("bias", np.float64),
        ("usual_log_popularity", np.float64),
        ("usual_age", np.float64),
    ],
    align=True,
)
_CONSTANTS = ("half_lives", "usual_odds", "window", "seed", "reservoir", "likes_only")
_TOTALS = ("events", "users", "items", "bias", "usual_log_popularity", "usual_age")

_OLD_STATE_KEYS = {
    "counts/users": "user_counts",
    "counts/items": "item_counts",
    "counts/published": "item_published",
    "history/items": "user_history",
    "history/times": "user_history_times",
    "learners/slot_groups": "groups",
    "learners/recent_likes": "recent_likes",
    "learners/user_factors": "user_beliefs",
    "learners/user_taste": "user_taste",
    "learners/user_exposure": "user_diet",
    "learners/user_token_keys": "user_key",
    "learners/user_token_values": "user_value",
    "learners/item_factors": "item_beliefs",
    "learners/item_tokens": "item_tokens",
    "learners/token_model/entries": "lexicon",
    "learners/token_model/used": "lexicon_used",
    "learners/affinities/entries": "affinities",
    "learners/affinities/used": "affinities_used",
}


def from_format_1(metadata: Metadata, arrays: Arrays) -> Packed:
    model = _MODELS[metadata["name"]]
    state, state_arrays = _state_from_format_1(model, under("state", arrays))
    new_metadata = {
        "config": {
            "head": model.head,
            "depth": metadata["settings"]["depth"] or model.depth,
            "user_features": list(model.user_features),
            "pair_features": list(model.pair_features),
            "settings": metadata["settings"],
            "sizes": metadata["sizes"],
            "likes_only": metadata["likes_only"],
        },
        "state": state,
        "base_logit": metadata["facts"]["offset"],
        "validation_losses": metadata["facts"].get("validation_loss"),
    }
    new_arrays = {
        "item_vectors": arrays["vectors"],
        "user_token_index": arrays["user_index"],
        "user_token_weight": arrays["user_weight"],
        **prefixed("predictor", _predictor_from_format_1(model, under("predictor", arrays))),
        **prefixed("state", state_arrays),
    }
    return new_metadata, new_arrays


def _state_from_format_1(model: _Format1Model, arrays: Arrays) -> Packed:
    (world,) = arrays["world"].view(_WORLD)
    constants = {name: world[name].tolist() for name in _CONSTANTS}
    constants["history_pool"] = arrays["user_history"].shape[-1]
    metadata = {
        "parts": list(model.parts),
        "constants": constants,
        "totals": {name: world[name].tolist() for name in _TOTALS},
    }
    return metadata, {new: arrays[old] for new, old in _OLD_STATE_KEYS.items() if new.startswith(model.parts)}


def _predictor_from_format_1(model: _Format1Model, arrays: Arrays) -> Arrays:
    if "booster" in arrays:
        return {"booster": arrays.pop("booster"), **prefixed("projections", arrays)}
    if not model.head:
        return {}
    # A network scaled every column, and its head then read only the first few.
    scalers = {
        "user_scaler": arrays.pop("scale.0")[:, : len(model.user_features)].copy(),
        "pair_scaler": arrays.pop("scale.1")[:, : len(model.pair_features)].copy(),
    }
    return scalers | prefixed("weights", arrays)
