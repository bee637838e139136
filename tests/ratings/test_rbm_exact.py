"""The kernels against full enumeration of a tiny machine, whose energy is written out here on its own."""

from itertools import product

import numpy as np
import pytest

from dayzero.base.log import Tokens
from dayzero.base.units import DAY
from dayzero.models.ratings.member import RatingData
from dayzero.models.ratings.rbm.training import RbmTrainer
from dayzero.models.ratings.rbm.units import add_logits, contrastive_divergence
from dayzero.models.ratings.rbm.updates import update_layer, update_units
from dayzero.models.ratings.scale import RatingScale, softmax
from dayzero.models.ratings.settings import RatingSettings
from dayzero.models.ratings.table import FREQUENCY_BINS, RatingTable, offsets

COPIES, LEVELS = 20_000, 3
SEEN, DAYS, FREQUENCY = [2, 0, 1], [0, 0, 1], [0, 1, 2]
VARIANTS = {
    "eq. 19 without D": {"equation": 19, "conditional": False},
    "eq. 19": {"equation": 19},
    "eq. 20": {"equation": 20},
    "eq. 21": {},
    "eq. 21 with C": {"frequency_weights": True},
    "eq. 22": {"day_units": 2, "frequency_weights": True},
    "item side": {"side": "item", "frequency_weights": True},
}
RATE = 2e-6
RATES = ("rate", "item_rate", "user_rate", "day_rate", "frequency_rate", "frequency_weight_rate", "day_unit_rate")
PLAIN = dict.fromkeys(RATES, RATE) | dict.fromkeys(
    ("decay", "day_unit_decay", "shrinkage", "bias_shrinkage", "level_sharing"), 0
)


class Tiny:
    """Many copies of one case with three ratings, in a machine with random parameters."""

    def __init__(self, **variant):
        self.settings = settings = RatingSettings(hidden=2, batch=COPIES, **PLAIN, **variant)
        case = np.repeat(np.arange(1, COPIES + 1, dtype=np.int32), 3)
        unit = np.tile(np.arange(1, 4, dtype=np.int32), COPIES)
        user, item = (unit, case) if settings.side == "item" else (case, unit)
        order = np.argsort(user, kind="stable")
        time, value, frequency = (np.tile(each, COPIES)[order] for each in (DAYS, SEEN, FREQUENCY))
        columns = user[order], item[order], time * DAY, value.astype(np.float32), frequency.astype(np.uint8)
        ratings = RatingTable(offsets(user, user.max() + 1), *columns)
        trainer = RbmTrainer(
            RatingData(ratings, Tokens.blank(item.max() + 1), 1, RatingScale.of(ratings.value)), settings
        )
        self.trainer, self.batch = trainer, trainer.batch(1, COPIES + 1)
        random = np.random.default_rng(1)
        self.layers = (trainer.weights.layer, trainer.weights.day_layer)
        for layer in self.layers:
            layer.weights[:] = random.normal(0, 0.8, layer.weights.shape)
            layer.bias[:] = random.normal(0, 0.5, layer.bias.shape)
            layer.conditional[:] = random.normal(0, 0.5 * settings.conditional, layer.conditional.shape)
            layer.gain[:] += random.normal(0, 0.4 * settings.frequency_weights, (FREQUENCY_BINS, len(layer.bias)))
        self.biases = dict(
            zip(("user", "day", "item", "frequency"), trainer.user_biases + trainer.item_biases, strict=True)
        )
        self.used = {19: ["item"], 20: ["item", "user", "day"], 21: list(self.biases)}[settings.equation]
        for name in self.used:
            bias = self.biases[name]
            bias.values[bias.slot] = np.tile(random.normal(0, 0.4, (3, LEVELS)), (COPIES, 1))
        self.copies = [(0, [0, 1, 2])] + [(1, [0, 1]), (1, [2])] * bool(settings.day_units)
        self.states = list(product(range(LEVELS), repeat=3))
        self.hiddens = np.array(list(product((0, 1), repeat=2 * len(self.copies)))).reshape(-1, len(self.copies), 2)
        joint = np.exp([[self.negative_energy(v, h) for h in self.hiddens] for v in self.states])
        self.joint, self.seen = joint / joint.sum(), self.states.index(tuple(SEEN))

    def visible_bias(self, rating):
        return self.trainer.base_logits + sum(bias.values[bias.slot[rating]] for bias in self.biases.values())

    def negative_energy(self, v, h):
        total = sum(self.visible_bias(r)[v[r]] for r in range(3))
        for units, (number, ratings) in zip(h, self.copies, strict=True):
            w, d, b, gain = self.layers[number]
            total += units @ (b + sum(w[r + 1, v[r]] * gain[FREQUENCY[r]] + d[r + 1] for r in ratings))
        return total

    def gradient(self):
        """Of the log-likelihood: each parameter's statistic given the data, less that under the model."""
        contrasts = -self.joint.copy()
        contrasts[self.seen] += self.joint[self.seen] / self.joint[self.seen].sum()
        layers = [[np.zeros(array.shape) for array in layer] for layer in self.layers]
        visible = np.zeros((3, LEVELS))
        for v, row in zip(self.states, contrasts, strict=True):
            visible[range(3), v] += row.sum()
            for units, (number, ratings) in zip(np.tensordot(row, self.hiddens, 1), self.copies, strict=True):
                (w, d, b, c), layer = layers[number], self.layers[number]
                b += units
                for r in ratings:
                    w[r + 1, v[r]] += units * layer.gain[FREQUENCY[r]]
                    d[r + 1] += units * self.settings.conditional
                    c[FREQUENCY[r]] += units * layer.weights[r + 1, v[r]] * self.settings.frequency_weights
        return layers, visible


@pytest.fixture(params=VARIANTS)
def tiny(request):
    return Tiny(**VARIANTS[request.param])


def test_conditionals_match_enumeration(tiny):
    batch = tiny.batch
    contrastive_divergence(batch, 1, 0, 0, COPIES)
    given_data = tiny.joint[tiny.seen] / tiny.joint[tiny.seen].sum()
    days = len(tiny.copies) - 1
    found = np.vstack([batch.hidden[0].positive[:1], batch.hidden[1].positive[:days].reshape(days, 2)])
    np.testing.assert_allclose(found, np.tensordot(given_data, tiny.hiddens, 1), atol=1e-5)

    indicators = np.eye(LEVELS)[tiny.states]
    for h, column in zip(tiny.hiddens.astype(np.float32), tiny.joint.T, strict=True):
        logits = np.array([tiny.visible_bias(r) for r in range(3)])
        add_logits(batch.hidden[0].layer, np.array([0, 3]), batch.data, h[:1], logits)
        add_logits(batch.hidden[1].layer, batch.hidden[1].start[: days + 1], batch.data, h[1:], logits)
        np.testing.assert_allclose(softmax(logits), np.tensordot(column / column.sum(), indicators, 1), atol=1e-5)

    # One step of the chain samples from those two conditionals.
    after_one_step = np.tensordot(tiny.joint / tiny.joint.sum(0) @ given_data, indicators, 1)
    np.testing.assert_allclose(np.eye(LEVELS)[batch.visible.sampled.reshape(-1, 3)].mean(0), after_one_step, atol=0.015)


def test_a_long_chain_gives_the_exact_gradient(tiny):
    trainer, batch, (layers, visible) = tiny.trainer, tiny.batch, tiny.gradient()
    before = [[array.astype(np.float64) for array in layer] for layer in tiny.layers]
    biases = {name: bias.values.astype(np.float64) for name, bias in tiny.biases.items()}
    contrastive_divergence(batch, 12, 0, 0, COPIES)
    update_units(batch, trainer.rates, trainer.damping._replace(half_at=np.inf), 0, 4)
    for hidden, rates in zip(batch.hidden, trainer.rates, strict=True):
        update_layer(hidden, batch.data, batch.visible.sampled, rates, np.inf)

    for layer, old, exact in zip(tiny.layers, before, layers, strict=True):
        for name, new, start, expected in zip(layer._fields, layer, old, exact, strict=True):
            np.testing.assert_allclose((new - start) / (RATE * COPIES), expected, atol=0.04, err_msg=name)
    for name, bias in tiny.biases.items():
        slots = bias.slot.reshape(-1, 3)
        for slot in set(slots[0]):
            rating = list(slots[0]).index(slot)
            moved = (bias.values - biases[name])[np.unique(slots[:, rating])].sum(0) / (RATE * COPIES)
            expected = visible[slots[0] == slot].sum(0) * (name in tiny.used)
            np.testing.assert_allclose(moved, expected, atol=0.04, err_msg=name)
