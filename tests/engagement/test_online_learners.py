"""The online learners against a slow, plain reading of their equations: whole matrices, dicts and float64."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np
import pytest
from scipy.special import expit

from dayzero.base.hash_rng import scramble, uniform
from dayzero.base.log import Log, Tokens
from dayzero.base.units import SECOND
from dayzero.models.engagement.settings import EngagementSettings
from dayzero.models.engagement.state.empty import empty_tables
from dayzero.models.engagement.state.features import PAIR_LEARNERS, USER_LEARNERS, FeatureNames
from dayzero.models.engagement.state.state import State
from dayzero.models.inputs import LogSize

USERS = 4
ITEMS = 8
EVENTS = 300
CONTEXT_WEIGHTS = np.array([0.1, -0.7, 0.5], np.float32)

# For each copy of the factors: its free factors, their prior variance, and the drift of the user's bias.
COPIES = {"plain": (0, 0.0, 0.01), "bold": (5, 1.0, 0.002), "steady": (5, 0.4, 0.0005)}


def logistic_step(mean, variance, label):
    """The slope and curvature of log sigmoid(k * mean), where k is the probit approximation's."""
    k = (1 + math.pi * variance / 8) ** -0.5
    forecast = expit(k * mean)
    return k * (label - forecast), k**2 * forecast * (1 - forecast)


def weight_variance(count, value, prior, floor):
    return max(1 / (1 / prior + 0.2 * value**2 * count), floor)


def jittered(seed, factors):
    with np.errstate(over="ignore"):
        return [0.4 * (uniform(seed, factor) - 0.5) for factor in factors]


class Gaussian:
    def __init__(self, mean, variances):
        self.mean = np.array(mean, float)
        self.covariance = np.diag(variances).astype(float)

    def absorb(self, regressors, slope, curvature):
        gain = self.covariance @ regressors
        self.mean += slope * gain
        self.covariance -= curvature * np.outer(gain, gain)

    def drift(self, amounts):
        self.covariance += np.diag(np.where(self.covariance.diagonal() < 1, amounts, 0))


class User:
    """Until its first event it has no serial number, and is the prior."""

    def __init__(self, serial=None):
        with np.errstate(over="ignore"):
            seed = serial and int(scramble(0, serial))
        self.events = 0
        self.exposure = np.zeros(4)
        self.affinities = defaultdict(Affinity)
        self.taste = Gaussian(jittered(seed, range(8)) if serial else [0] * 8, [0.5] * 8)
        self.factors = {}
        for number, (name, (free, variance, _)) in enumerate(COPIES.items()):
            start = jittered(seed + number, range(3, 3 + free)) if serial else [0] * free
            self.factors[name] = Gaussian([0, 1, 0, *start], [0.6, 0.05, 0.02] + [variance] * free)


class Item:
    def __init__(self):
        self.events = 0
        self.factors = {
            name: Gaussian([1, 0, 0] + [0] * free, [0, 0.5, 0] + [variance] * free)
            for name, (free, variance, _) in COPIES.items()
        }


@dataclass
class Token:
    count: int = 0
    weight: float = 0
    factors: np.ndarray = field(default_factory=lambda: np.zeros(8))
    variance: float = 0.1


@dataclass
class Affinity:
    count: int = 0
    weight: float = 0
    trend: float = 0


class SlowLearners:
    def __init__(self, bias):
        self.bias = bias
        self.events = 0
        self.usual_log_popularity = 0
        self.usual_age = 0
        self.users = {}
        self.items = defaultdict(Item)
        self.tokens = defaultdict(Token)

    def read(self, event):
        user = self.users.get(event.user) or User()
        item = self.items[event.item]
        log_popularity = math.log1p(item.events) - self.usual_log_popularity
        token_logit = self.bias + event.context_logit + self.token_weight(event.user_tokens + event.tokens)
        found = Counter(token_logit=token_logit, taste_match=user.taste.mean @ self.token_factors(event.tokens))
        for name in COPIES:
            item.factors[name].mean[2] = log_popularity
            products = user.factors[name].mean * item.factors[name].mean
            found[f"logit_{name}"] = token_logit + products.sum()
            found[f"factors_{name}"] = products[3:].sum()
        found["taste_logit"] = found["logit_plain"] + found["taste_match"]
        found["affinity_logit"] = found["logit_plain"]

        evidence_by_trend = Counter()
        for key, value, group in event.own_tokens:
            affinity = user.affinities[key]
            rarity = (value if group == "number" else 1) / math.sqrt(affinity.count or math.inf)
            found["affinity_logit"] += affinity.weight * value
            found[f"{group}_weight"] += affinity.weight * value
            found[f"{group}_evidence"] += rarity
            evidence_by_trend[group] += rarity * affinity.trend
        for group, total in evidence_by_trend.items():
            found[f"{group}_trend"] = total / (found[f"{group}_evidence"] + 0.3)

        plain = user.factors["plain"]
        found["user_bias"], found["user_conformity"], found["user_popularity_slope"] = plain.mean
        found["user_variance"] = plain.covariance[0, 0]
        found["item_bias"] = item.factors["plain"].mean[1]
        found["item_variance"] = item.factors["plain"].covariance[1, 1]
        for name, mean in zip(("bias", "popularity", "tokens", "age"), user.exposure, strict=True):
            found[f"exposure_{name}"] = mean
        return found

    def token_weight(self, tokens):
        return sum(self.tokens[key].weight * value for key, value, _ in tokens)

    def token_factors(self, tokens):
        return sum(self.tokens[key].factors * value for key, value, _ in tokens)

    def update(self, event):
        user = self.users.setdefault(event.user, User(serial=len(self.users) + 1))
        item = self.items[event.item]
        before = self.read(event)

        log_popularity = item.factors["plain"].mean[2]
        extra_age = math.log1p(event.second) - self.usual_age
        met = [before["item_bias"], log_popularity, self.token_weight(event.tokens), extra_age]
        user.exposure += max(0.05, 1 / (user.events + 2)) * (met - user.exposure)
        self.usual_log_popularity += log_popularity / (self.events + 1)
        self.usual_age += extra_age / (self.events + 1)

        slopes = {name: self.update_factors(name, user, item, before[f"logit_{name}"], event.label) for name in COPIES}
        self.update_taste(user.taste, event, before["taste_logit"])
        self.update_affinities(user.affinities, event, before["affinity_logit"])
        self.bias += 0.005 * slopes["plain"]
        for key, value, _ in event.user_tokens + event.tokens:
            token = self.tokens[key]
            token.weight += weight_variance(token.count, value, 0.06, 0.003) * value * slopes["plain"]
            token.count += 1
        for counted in (self, user, item):
            counted.events += 1

    def update_factors(self, copy, user, item, logit, label):
        free, prior, bias_drift = COPIES[copy]
        ours = user.factors[copy]
        theirs = item.factors[copy]
        variance = theirs.mean @ ours.covariance @ theirs.mean + ours.mean @ theirs.covariance @ ours.mean
        variance += ours.covariance.diagonal() @ theirs.covariance.diagonal()
        slope, curvature = logistic_step(logit, variance, label)
        our_mean = ours.mean.copy()
        ours.absorb(theirs.mean, slope, curvature)
        theirs.absorb(our_mean, slope, curvature)
        ours.drift([bias_drift, 0, 0] + [0.006 * prior] * free)
        return slope

    def update_taste(self, taste, event, logit):
        factors = self.token_factors(event.tokens)
        strength = taste.mean @ taste.mean
        variance = factors @ taste.covariance @ factors
        variance += strength * sum(self.tokens[key].variance * value**2 for key, value, _ in event.tokens)
        slope, curvature = logistic_step(logit, variance, event.label)
        for key, value, _ in event.tokens:
            token = self.tokens[key]
            gain = token.variance * value
            token.factors += gain * slope * taste.mean
            token.variance = min(token.variance - gain**2 * curvature * strength / 8 + 1e-5, 0.1)
        taste.absorb(factors, slope, curvature)
        taste.drift(0.003)

    def update_affinities(self, affinities, event, logit):
        variances = {key: weight_variance(affinities[key].count, x, 0.3, 0.04) for key, x, _ in event.own_tokens}
        slope, _ = logistic_step(logit, sum(variances[key] * x**2 for key, x, _ in event.own_tokens), event.label)
        for key, value, _ in event.own_tokens:
            affinity = affinities[key]
            affinity.weight += variances[key] * value * slope
            affinity.count += 1
            affinity.trend += max(0.4, 1 / affinity.count) * (2 * event.label - 1 - affinity.trend)


class Event:
    """Row `row` of a log, with its tokens as a key, a value and a group."""

    def __init__(self, log, row, users, items):
        self.user = log.user[row]
        self.item = log.item[row]
        self.second = log.time[row] / SECOND
        self.label = int(log.value[row])
        self.context_logit = float(CONTEXT_WEIGHTS[0] + CONTEXT_WEIGHTS[log.context.index[row, 0]])
        self.user_tokens = listed(users, self.user, ["user"])
        self.tokens = listed(log.context, row, ["context"]) + listed(items, self.item, ["category", "number"])
        self.own_tokens = [*self.tokens, (f"item {self.item}", 1, "repeat")]


def listed(tokens, row, groups):
    return list(zip(tokens.key[row].tolist(), tokens.weight[row].tolist(), groups, strict=True))


def test_every_feature_of_the_learners_follows_their_equations():
    random = np.random.default_rng(0)

    def tokens(rows, first_keys, values=1):
        index = random.integers(1, 3, (rows, len(first_keys)), np.int32)
        return Tokens((index + first_keys).astype(np.uint32), index, np.full(index.shape, values, np.float32))

    users = tokens(USERS + 1, [100])
    items = tokens(ITEMS + 1, [200, 300], values=[1, 0.6])
    user = random.integers(1, USERS + 1, EVENTS, np.int32)
    item = random.integers(1, ITEMS + 1, EVENTS, np.int32)
    label = (random.random(EVENTS) < np.where(user % 2 == item % 2, 0.8, 0.1)).astype(np.float32)
    log = Log.plain(user, item, np.arange(EVENTS) * SECOND, label)._replace(context=tokens(EVENTS, [400]))

    parts = ("counts", "learners", "contexts")
    size = LogSize(EVENTS, int(label.sum()), USERS, EVENTS * SECOND)
    tables = empty_tables(parts, EngagementSettings(memory_slots=2**16), size, False, ["category", "number"], 1)
    state = State(
        tables._replace(context_weights=CONTEXT_WEIGHTS), parts, FeatureNames(USER_LEARNERS, PAIR_LEARNERS), 0
    )
    state.resize(USERS + 1, ITEMS + 1)
    state.set_users(np.arange(USERS + 1, dtype=np.int32), users)
    state.set_items(np.arange(ITEMS + 1, dtype=np.int32), items, np.zeros(ITEMS + 1, np.int64))
    ((_, features),) = state.replay(log, log.queries())

    slow = SlowLearners(bias=math.log(label.mean() / (1 - label.mean())))
    for row, values in enumerate(np.hstack([features.user, features.pair]).tolist()):
        event = Event(log, row, users, items)
        expected = slow.read(event)
        found = dict(zip(USER_LEARNERS + PAIR_LEARNERS, values, strict=True))
        assert found == pytest.approx({name: expected[name] for name in found}, abs=1e-3), f"row {row}"
        slow.update(event)
    assert np.abs(features.pair[:, PAIR_LEARNERS.index("factors_bold")]).max() > 1
