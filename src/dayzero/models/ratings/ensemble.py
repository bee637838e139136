"""All that `fit` learns: the members and their blend. A single model is a blend of one."""

from typing import Any, NamedTuple, Self

import numpy as np

from dayzero.base.arrays import Array, Floats
from dayzero.models.ratings.bias import Baseline
from dayzero.models.ratings.blend import Blend, Opinions
from dayzero.models.ratings.clues import Clues
from dayzero.models.ratings.factors.member import Factors
from dayzero.models.ratings.member import Asked, Member
from dayzero.models.ratings.packing import flatten, rebuild
from dayzero.models.ratings.rbm.member import Machine
from dayzero.models.ratings.scale import Scale
from dayzero.models.ratings.settings import RatingSettings

_KINDS = {kind.__name__: kind for kind in (Baseline, Factors, Machine)}
_PRIOR_RATINGS = 10


def consult(members: dict[str, Member], clues: Clues | None, asked: Asked) -> Opinions:
    """Every member's predictions and, where there are clues, the other inputs of the blend."""
    context = neighbours = np.empty((len(asked.item), 0), np.float32)
    predictions = []
    for name, member in members.items():
        if clues and name == "factors" and isinstance(member, Factors):
            rated = asked.rated()
            prediction, residual = member.explain(rated)
            context, neighbours = clues.context(rated), clues.neighbours(rated, member, residual)
        else:
            prediction = member.predict(asked)
        predictions.append(prediction)
    return Opinions(np.column_stack(predictions), context, neighbours)


class Ensemble(NamedTuple):
    name: str
    settings: RatingSettings
    scale: Scale
    members: dict[str, Member]
    clues: Clues | None
    blend: Blend
    probe: dict[str, Any]
    """The probe's size and the RMSEs on it. Empty where no blend was fitted."""

    def predict(self, asked: Asked) -> Floats:
        return self.scale.clip(self.blend.predict(consult(self.members, self.clues, asked)))

    def shares(self, asked: Asked) -> Floats:
        """Each distribution's shape: the machines' mean or, without any, the user's use of each level."""
        machines = [member for member in self.members.values() if isinstance(member, Machine)]
        if machines:
            return np.asarray(np.mean([machine.distribution(asked) for machine in machines], axis=0))
        past = asked.history.rated()
        counts = np.tile(_PRIOR_RATINGS * self.scale.shares, (past.users, 1))
        np.add.at(counts, (past.user, self.scale.level(past.value)), 1)
        return np.asarray(counts / counts.sum(axis=1, keepdims=True))[asked.user]

    def describe(self) -> dict[str, Any]:
        errors = self.probe.get("rmse", {})
        return {
            "model": self.name,
            "levels": [float(str(level)) for level in self.scale.levels],
            "members": [
                {"name": name, "probe_rmse": errors.get(name), "weight": float(weight)}
                for name, weight in zip(self.members, self.blend.weights(), strict=True)
            ],
            "probe_ratings": self.probe.get("ratings", 0),
            "notes": self._notes(),
        }

    def _notes(self) -> list[str]:
        notes = []
        if self.scale.binned:
            machines = any(isinstance(member, Machine) for member in self.members.values())
            used = "the RBMs and for distributions" if machines else "distributions"
            notes.append(f"The scale is continuous. It was binned into {len(self.scale.levels)} levels for {used}.")
        if len(self.members) > 1 and not len(self.blend.slopes):
            notes.append("Too few users have 5 ratings for a probe, so the blend has its default weights.")
        if self.settings.contest:
            notes.append("Contest rules: frequency counts the whole day, and the RBMs saw the pairs to be asked.")
        return notes

    def pack(self, arrays: dict[str, Array]) -> dict[str, Any]:
        """Add the arrays to `arrays`, and return the rest."""
        metadata = {
            part: flatten(getattr(self, part), part, arrays) for part in ("settings", "scale", "clues", "blend")
        }
        members = [
            {"name": name, "kind": type(member).__name__, "facts": flatten(member, f"member{number}", arrays)}
            for number, (name, member) in enumerate(self.members.items())
        ]
        return metadata | {"name": self.name, "members": members, "probe": self.probe}

    @classmethod
    def unpack(cls, metadata: dict[str, Any], arrays: dict[str, Array]) -> Self:
        def part(name: str, kind: type) -> Any:
            return metadata[name] and rebuild(kind, metadata[name], name, arrays)

        members = {
            member["name"]: rebuild(_KINDS[member["kind"]], member["facts"], f"member{number}", arrays)
            for number, member in enumerate(metadata["members"])
        }
        settings, scale = part("settings", RatingSettings), part("scale", Scale)
        return cls(
            metadata["name"], settings, scale, members, part("clues", Clues), part("blend", Blend), metadata["probe"]
        )
