"""All that `fit` learns: the members and their blend. A single model is a blend of one."""

from typing import NamedTuple, Self

import numpy as np

from dayzero.base.arrays import Arrays, Floats, Metadata, Packed, Rows, prefixed, under
from dayzero.models.ratings.bias import BiasModel
from dayzero.models.ratings.blend import BlendInputs, LinearBlend
from dayzero.models.ratings.factors.model import FactorModel, FactorPredictor
from dayzero.models.ratings.member import EnsembleMember, RatingRequests
from dayzero.models.ratings.meta_features import MetaFeatureReader, MetaFeatures
from dayzero.models.ratings.rbm.model import Rbm
from dayzero.models.ratings.scale import RatingScale
from dayzero.models.ratings.settings import RatingSettings

_MEMBER_KINDS: dict[str, type[EnsembleMember]] = {"bias": BiasModel, "factors": FactorModel, "rbm": Rbm}
"""By the `kind` that each member writes to a model file."""
_PRIOR_RATINGS = 10
"""A user's use of the levels starts as if from this many typical ratings."""


class ProbeResult(NamedTuple):
    ratings: int
    rmse: dict[str, float]
    """By member. Empty where there was no probe."""


class Ensemble(NamedTuple):
    name: str
    settings: RatingSettings
    scale: RatingScale
    members: dict[str, EnsembleMember]
    meta_features: MetaFeatures | None
    blend: LinearBlend
    probe: ProbeResult

    @property
    def factors(self) -> FactorModel | None:
        """The first factorisation among the members."""
        return next((each for each in self.members.values() if isinstance(each, FactorModel)), None)

    @property
    def rbms(self) -> list[Rbm]:
        return [member for member in self.members.values() if isinstance(member, Rbm)]

    def fold_in(self, requests: RatingRequests) -> "EnsemblePredictor":
        return EnsemblePredictor(self, requests)

    def level_shares(self, requests: RatingRequests, item: Rows) -> Floats:
        """The shape of a distribution for each request and its item, [requests, levels].

        It is the mean of the RBMs' or, without any, the user's own use of each level.
        """
        if self.rbms:
            request = np.arange(len(item), dtype=np.int32)
            shares = [rbm.fold_in(requests).distribution(request, item) for rbm in self.rbms]
            return np.mean(shares, axis=0)
        history = requests.rated.history
        counts = np.tile(_PRIOR_RATINGS * self.scale.shares, (history.users, 1))
        np.add.at(counts, (history.user, self.scale.level(history.value)), 1)
        counts /= counts.sum(axis=1, keepdims=True)
        return counts[requests.user]

    def describe(self) -> Metadata:
        members = [
            {"name": name, "probe_rmse": self.probe.rmse.get(name), "weight": float(weight)}
            for name, weight in zip(self.members, self.blend.weights(), strict=True)
        ]
        return {
            "model": self.name,
            "settings": self.settings.model_dump(mode="json"),
            "levels": [float(str(level)) for level in self.scale.levels],  # 0.1, not 0.10000000149
            "members": members,
            "probe_ratings": self.probe.ratings,
            "notes": self._notes(),
        }

    def _notes(self) -> list[str]:
        notes = []
        if self.scale.binned:
            levels = len(self.scale.levels)
            uses = "the RBMs and for distributions" if self.rbms else "distributions"
            notes.append(f"The scale is continuous. It was binned into {levels} levels for {uses}.")
        if len(self.members) > 1 and not self.blend.is_fitted:
            notes.append("Too few users have 5 ratings for a probe, so the blend has its default weights.")
        if self.settings.contest:
            notes.append("Contest rules: frequency counts the whole day, and the RBMs saw the pairs to be asked.")
        return notes

    def pack(self) -> Packed:
        scale, scale_arrays = self.scale.pack()
        arrays = prefixed("scale", scale_arrays) | prefixed("blend", self.blend.pack())

        members = []
        for number, (name, member) in enumerate(self.members.items()):
            member_metadata, member_arrays = member.pack()
            members.append({"name": name, **member_metadata})
            arrays |= prefixed(f"members/{number}", member_arrays)

        meta_features = None
        if self.meta_features is not None:
            meta_features, feature_arrays = self.meta_features.pack()
            arrays |= prefixed("meta_features", feature_arrays)

        metadata = {
            "name": self.name,
            "settings": self.settings.model_dump(),
            "scale": scale,
            "members": members,
            "meta_features": meta_features,
            "probe": {"ratings": self.probe.ratings, "rmse": self.probe.rmse},
        }
        return metadata, arrays

    @classmethod
    def unpack(cls, metadata: Metadata, arrays: Arrays) -> Self:
        scale = RatingScale.unpack(metadata["scale"], under("scale", arrays))

        members = {}
        for number, member in enumerate(metadata["members"]):
            kind = _MEMBER_KINDS[member["kind"]]
            members[member["name"]] = kind.unpack(member, under(f"members/{number}", arrays), scale)

        meta_features = None
        if metadata["meta_features"] is not None:
            meta_features = MetaFeatures.unpack(metadata["meta_features"], under("meta_features", arrays))

        return cls(
            name=metadata["name"],
            settings=RatingSettings(**metadata["settings"]),
            scale=scale,
            members=members,
            meta_features=meta_features,
            blend=LinearBlend.unpack(under("blend", arrays)),
            probe=ProbeResult(ratings=metadata["probe"]["ratings"], rmse=metadata["probe"]["rmse"]),
        )


class EnsemblePredictor:
    """Every member, with some requests' histories folded in."""

    def __init__(self, ensemble: Ensemble, requests: RatingRequests) -> None:
        self._ensemble = ensemble
        self._members = [member.fold_in(requests) for member in ensemble.members.values()]
        self.factors = next((each for each in self._members if isinstance(each, FactorPredictor)), None)
        self._reader = None
        if ensemble.meta_features is not None and self.factors is not None:
            self._reader = MetaFeatureReader(ensemble.meta_features, requests.rated, self.factors)

    def blend_inputs(self, request: Rows, item: Rows) -> BlendInputs:
        members = np.array([member.predict(request, item) for member in self._members]).T
        if self._reader is None:
            return BlendInputs(members, context=members[:, :0], neighbours=members[:, :0])
        context = self._reader.context(request, item)
        return BlendInputs(members, context, self._reader.neighbours(request, item))

    def predict(self, request: Rows, item: Rows) -> Floats:
        blended = self._ensemble.blend.predict(self.blend_inputs(request, item))
        return self._ensemble.scale.clip(blended)
