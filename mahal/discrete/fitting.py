"""Learn a table's labels, and for each column whether another column or the numbers tell something about it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mahal.arrays import Floats, Indices, representatives
from mahal.discrete.checks import LABELS_SHARE, LEAST_TRUSTED, TextChecks, Texts, trusted_scores
from mahal.discrete.discriminant import Discriminant, Scaling
from mahal.discrete.label_density import MOST_RELATED, PRIOR_ROWS, Evidence, LabelDensity, count_pairs
from mahal.discrete.vocabulary import FREQUENT, MISSING, MISSPELLED, Vocabulary
from mahal.discrete.words import WordCounts
from mahal.options import DEFAULT_ALPHA

# Work budgets: the rows that choose and calibrate, the features that may tell a label, and the partners to try.
MOST_ROWS, MOST_FEATURES, MOST_PARTNERS = 20_000, 50, 30
# A feature with more gaps would leave too many rows without numbers.
MOST_GAPS = 0.05
# Recurring words take at most this many of the false alarms for each that the numbers keep.
MOST_WORDS_SHARE = 0.5
# In nats a row. A weaker relation makes no label unlikely, and is not worth its time.
LEAST_GAIN = 0.05


def fit_word_checks(texts: Texts, n_rows: int) -> TextChecks:
    """Fit the checks of the words among the numbers of so many rows."""
    counts = {name: WordCounts.of(words) for name, words in texts.words.items()}
    # A word that recurs is flagged for being rare, as a far row is, so it uses up some of alpha.
    sizes = [size for each in counts.values() for size in each.recurring.values()]
    n_flagged = sum(size for size in sizes if size < DEFAULT_ALPHA * n_rows)
    return TextChecks(n_rows, words=counts, n_tests=1 + min(n_flagged / n_rows / DEFAULT_ALPHA, MOST_WORDS_SHARE))


def fit_checks(texts: Texts, values: Floats, p_values: Floats) -> TextChecks:
    """Fit the checks of the texts in rows whose (n, p) numbers have these (n,) p-values."""
    checks = fit_word_checks(texts, len(values))
    vocabularies = {name: Vocabulary.of(labels) for name, labels in texts.labels.items()}
    vocabularies = {name: each for name, each in vocabularies.items() if each.counts}
    if not vocabularies:
        return checks
    positions = {name: each.positions(texts.labels[name]) for name, each in vocabularies.items()}
    some = representatives(p_values, 1, MOST_ROWS)
    sampled = {name: each[some] for name, each in positions.items()}
    scaling = _scaling(values[some], p_values[some])
    alone = Evidence(np.full(len(some), MISSING), *trusted_scores(scaling, values[some], p_values[some]))
    sizes = {name: min(len(each.counts), MOST_RELATED) for name, each in vocabularies.items()}

    densities = []
    for name, vocabulary in vocabularies.items():
        density, evidence = LabelDensity(name, vocabulary, sizes[name]), alone
        partner = _best_partner(name, sampled, sizes)
        if partner:
            pairs = count_pairs(positions[partner], positions[name], sizes[partner], sizes[name])
            density = replace(density, partner=partner, pairs=pairs)
            evidence = alone._replace(partners=sampled[partner])
        densities.append(_with_numbers_if_they_pay(density, sampled[name], evidence))

    uses_numbers = any(each.discriminant for each in densities)
    checks = replace(checks, densities=tuple(densities), scaling=scaling if uses_numbers else None)
    sample = Texts({name: texts.labels[name].subset(some) for name in vocabularies})
    return replace(checks, n_tests=checks.n_tests + _false_alarms(checks, sample, values[some], p_values[some]))


def _scaling(rows: Floats, p_values: Floats) -> Scaling | None:
    """Return the scaling of those features of (n, p) rows that are seldom missing, if they and the rows suffice."""
    is_finite = np.isfinite(rows)
    features = np.flatnonzero(is_finite.mean(axis=0) >= 1 - MOST_GAPS)
    is_trusted = is_finite[:, features].all(axis=1) & (p_values > LEAST_TRUSTED)
    is_usable = 0 < len(features) <= MOST_FEATURES and np.count_nonzero(is_trusted) >= FREQUENT * len(features)
    return Scaling.of(rows[is_trusted], features) if is_usable else None


def _best_partner(name: str, positions: Mapping[str, Indices], sizes: Mapping[str, int]) -> str | None:
    """Return the nearby column that best predicts this one's labels when each row is left out, if any does."""
    names = list(positions)
    nearest = sorted(names, key=lambda other: abs(names.index(other) - names.index(name)))[1 : MOST_PARTNERS + 1]

    def gain(other: str) -> float:
        pairs = count_pairs(positions[other], positions[name], sizes[other], sizes[name])
        beside, label = np.nonzero(pairs)
        shares = (pairs.sum(axis=0) / max(pairs.sum(), 1))[label]
        given = (pairs[beside, label] - 1 + PRIOR_ROWS * shares) / (pairs.sum(axis=1)[beside] - 1 + PRIOR_ROWS)
        return float(pairs[beside, label] @ np.log(given / shares))

    gains = {other: gain(other) for other in sorted(nearest)}
    best = max(gains, key=gains.__getitem__, default=None)
    return best if best and gains[best] > LEAST_GAIN * len(positions[name]) else None


def _with_numbers_if_they_pay(density: LabelDensity, positions: Indices, evidence: Evidence) -> LabelDensity:
    """Return the likeliest of the density and its forms with a discriminant, calibrated on these training rows."""
    counts = np.flatnonzero((positions != MISSING) & (positions != MISSPELLED))
    positions, evidence = positions[counts], evidence.subset(counts)
    candidates = [density]
    is_related = evidence.has_numbers & (positions >= 0) & (positions < density.n_related)
    if is_related.any() and density.n_related > 1:
        discriminant = Discriminant.of(evidence.scores[:, is_related], positions[is_related], density.n_related)
        candidates.append(replace(density, partner=None, pairs=np.empty((0, 0)), discriminant=discriminant))
        if density.partner:
            candidates.append(replace(density, discriminant=discriminant))

    def merit(candidate: LabelDensity, chances: Floats) -> float:
        """Return the log-likelihood, less a nat for each slope (AIC), as the discriminant has seen these rows."""
        cost = candidate.discriminant.slopes.size + LEAST_GAIN * len(chances) if candidate.discriminant else 0
        return float(np.log(chances + 1e-300).sum() - cost)

    scored = [(each, each.chances(positions, evidence, is_own=True)) for each in candidates]
    best, chances = max(scored, key=lambda pair: merit(*pair))
    return best.calibrated(chances)


def _false_alarms(checks: TextChecks, texts: Texts, values: Floats, p_values: Floats) -> float:
    """Return the labels' false alarms for each of the numbers', as the training rows show them."""
    is_flagged = np.zeros(len(values), bool)
    for doubts in checks.doubts(texts, values, p_values, is_own=True):
        is_spelled_right = np.array([each is None for each in doubts.suggestions], bool)
        is_flagged[doubts.rows[is_spelled_right & (doubts.p_values < DEFAULT_ALPHA)]] = True
    return min(float(is_flagged.mean()) / DEFAULT_ALPHA, LABELS_SHARE)
