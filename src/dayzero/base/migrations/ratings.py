"""Migrations of the section of a model file that holds one of the rating models."""

from dayzero.base.arrays import Arrays, Metadata, Packed, prefixed, under

# Each table gives format 2's name for an array of format 1.
_ARRAYS = {
    "start": "history/start",
    "history/item": "history/item",
    "history/time": "history/time",
    "history/value": "history/value",
    "history/fitted": "history/fitted_value",
    "warmth/leniency": "item_bias_updates/user_bias",
    "warmth/fitted": "item_bias_updates/fitted_count",
    "warmth/arrivals": "item_bias_updates/new_count",
    "warmth/total": "item_bias_updates/new_total",
    "tokens/key": "item_tokens/key",
    "tokens/index": "item_tokens/index",
    "tokens/weight": "item_tokens/weight",
    "scale/levels": "scale/levels",
    "scale/shares": "scale/shares",
    "blend/prior": "blend/prior",
    "blend/centre": "blend/centre",
    "blend/low": "blend/low",
    "blend/high": "blend/high",
    "blend/slopes": "blend/slopes",
}
_META_FEATURE_ARRAYS = {
    "clues/counts": "meta_features/item_counts",
    "clues/debut": "meta_features/first_rated_at",
    "clues/rarity": "meta_features/idf",
    "clues/audience": "meta_features/co_rating_vectors",
}
_BIAS_ARRAYS = {"edges": "time_edges", "by_time": "by_time", "by_frequency": "by_frequency"}
_FACTOR_ARRAYS = {
    "vectors/users": "users",
    "vectors/items": "items",
    "vectors/by_token": "by_token",
    "vectors/by_count": "by_count",
    "vectors/by_rated_item": "by_rated_item",
    "vectors/root": "prior_root",
    "rated": "item_is_rated",
    "noise": "noise_variance",
    "penalties": "period_penalties",
}
_RBM_ARRAYS = {
    "layer/weights": "layer/weights",
    "layer/conditional": "layer/conditional",
    "layer/bias": "layer/bias",
    "layer/gain": "layer/gain",
    "day_layer/weights": "day_layer/weights",
    "day_layer/conditional": "day_layer/conditional",
    "day_layer/bias": "day_layer/bias",
    "day_layer/gain": "day_layer/gain",
    "item_bias": "item_bias",
    "item_hidden": "item_hidden",
}

# The meta-features that every blend of format 1 read, in its order.
_CONTEXT = [
    "log_user_count",
    "log_item_count",
    "log_pause",
    "log_item_age",
    "frequency",
    "date",
    "top_rating_share",
]
_NEIGHBOURS = ["time", "tokens", "factors", "co_ratings"]


def from_format_1(metadata: Metadata, arrays: Arrays) -> Packed:
    """Format 1 took its keys from Python names, and repeated the scale in its members."""
    new_arrays = _renamed(arrays, _ARRAYS)

    members = []
    for number, member in enumerate(metadata["members"]):
        member_metadata, member_arrays = _member(member, under(f"member{number}", arrays))
        members.append({"name": member["name"], **member_metadata})
        new_arrays |= prefixed(f"members/{number}", member_arrays)

    meta_features = None
    if metadata["clues"] is not None:
        top_rating = metadata["clues"]["top"]
        meta_features = {"context": _CONTEXT, "neighbours": _NEIGHBOURS, "top_rating": top_rating}
        new_arrays |= _renamed(arrays, _META_FEATURE_ARRAYS)

    new_metadata = {
        "name": metadata["name"],
        "settings": metadata["settings"],
        "scale": {"binned": metadata["scale"]["binned"]},
        "members": members,
        "meta_features": meta_features,
        "probe": metadata["probe"] or {"ratings": 0, "rmse": {}},
    }
    return new_metadata, new_arrays


def _member(member: Metadata, arrays: Arrays) -> Packed:
    old = member["facts"]
    if member["kind"] == "Machine":
        return {"kind": "rbm", "settings": old["settings"]}, _renamed(arrays, _RBM_ARRAYS)
    units = {"mean": old["mean"], "std": old["spread"]}
    if member["kind"] == "Factors":
        return {"kind": "factors", **units, "ordinal": old["ordinal"]}, _renamed(arrays, _FACTOR_ARRAYS)
    return {"kind": "bias", **units}, _renamed(arrays, _BIAS_ARRAYS)


def _renamed(arrays: Arrays, names: dict[str, str]) -> Arrays:
    return {new: arrays[old] for old, new in names.items()}
