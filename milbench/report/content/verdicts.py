"""The sentences of a report: who beats whom, and where the user's models stand."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from milbench.errors import some
from milbench.report.content.report import Report, Section, interval_note
from milbench.report.rendering.layout import number, p_value
from milbench.report.statistics import significance as statistics
from milbench.report.statistics.comparisons import TESTS
from milbench.report.statistics.ranking import TEST_TITLES, Ranking, count

Pairs = Sequence[dict[str, Any]]


def in_words(names: Sequence[str], most: int) -> str:
    if len(names) > most:
        return some(names, most)
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]


def _victories(pairs: Pairs) -> dict[str, list[str]]:
    """Each winner's losers, for the winner of most pairs first."""
    beaten: dict[str, list[str]] = {}
    for pair in pairs:
        if pair["winner"] is not None:
            loser = pair["against"] if pair["winner"] == pair["model"] else pair["model"]
            beaten.setdefault(pair["winner"], []).append(loser)
    return dict(sorted(beaten.items(), key=lambda item: -len(item[1])))


def who_beats_whom(pairs: Pairs, most_clauses: int = 6, most_names: int = 8) -> str:
    """Winners over the same models share a clause."""
    winners: dict[tuple[str, ...], list[str]] = {}
    for winner, losers in _victories(pairs).items():
        winners.setdefault(tuple(losers), []).append(winner)
    clauses = [
        f"{in_words(names, most_names)} {'beats' if len(names) == 1 else 'beat'} {in_words(losers, most_names)}"
        for losers, names in winners.items()
    ]
    if further := sum(len(losers) * len(names) for losers, names in list(winners.items())[most_clauses:]):
        clauses[most_clauses:] = [f"{count(further, 'more pair')} {'differs' if further == 1 else 'differ'}"]
    return "; ".join(clauses) or "no difference is significant"


def _test_of(ranking: Ranking) -> str:
    against = f" against {ranking.control}" if ranking.control else ""
    return f"{TEST_TITLES[ranking.test]}{against} at alpha {ranking.alpha:g}"


def verdict(ranking: Ranking, most_clauses: int = 6, most_names: int = 8) -> list[str]:
    found = sum(bool(pair["significant"]) for pair in ranking.pairs)
    tested = sum(pair["significant"] is not None for pair in ranking.pairs)
    critical = "" if ranking.critical_difference is None else f"critical difference {ranking.critical_difference:.2f}; "
    name, p = "Friedman test", p_value(ranking.friedman_p)
    if len(ranking.mean_ranks) == 2:
        name, p = "Sign test" if critical else "Wilcoxon's test", p_value(ranking.pairs[0]["p"])
    elif ranking.iman_davenport_p:  # it has no value where every dataset gives the same order
        p += f" (Iman-Davenport p = {p_value(ranking.iman_davenport_p)})"
    winners = f": {who_beats_whom(ranking.pairs, most_clauses, most_names)}" if found else ""
    return [
        f"{name} on {ranking.metric}, {len(ranking.mean_ranks)} models and {ranking.extent()}: p = {p}.",
        f"{_test_of(ranking)}: {critical}{found} of {tested} pairs differ significantly{winners}.",
    ]


def significance(section: Section, alpha: float, most_clauses: int = 6, most_names: int = 8) -> list[str]:
    """One sentence, or none if nothing was tested."""
    if section.ranking:
        test, pairs = _test_of(section.ranking), section.ranking.pairs
    elif pairs := section.comparisons:
        test = f"{TESTS[pairs[0]['test']].capitalize()} with Holm's correction at alpha {alpha:g}"
    else:
        return []
    return [f"{test}: {who_beats_whom(pairs, most_clauses, most_names)}."]


def finding(section: Section, alpha: float) -> list[str]:
    """For a caption. Where the user's models are among the others, it speaks of them."""
    if not (section.ranking and (own := [model for model in section.own if model in section.ranking.mean_ranks])):
        return significance(section, alpha, most_clauses=3, most_names=4)
    pairs = [
        pair for pair in section.ranking.pairs if pair["significant"] and {pair["model"], pair["against"]} & {*own}
    ]
    outcome = who_beats_whom(pairs, 3, 4) if pairs else f"no model differs significantly from {in_words(own, 3)}"
    return [f"{_test_of(section.ranking)}: {outcome}."]


def section_sentences(section: Section, report: Report) -> list[str]:
    tests = verdict(section.ranking) if section.ranking else significance(section, report.request.method.alpha)
    return [*tests, *shortcuts(section), *coverage(section), *section.notes]


def closing_sentences(report: Report) -> list[str]:
    """How the figures were obtained, and the notes, with the most important first."""
    titles: dict[str, list[str]] = {}
    for section in report.sections:
        titles.setdefault(section.design, []).append(section.title)
    designs = [f"{' and '.join(names)}: {design}" if len(titles) > 1 else design for design, names in titles.items()]
    results = [row for section in report.sections if section.cells for row in section.results]
    if results:
        intervals = "" if report.request.pooled else interval_note(results, pooled=False)
        designs.append(f"{intervals} The trivial baseline sees only the training targets.".strip())
    return [*report.rules, *designs, *report.notes]


def shortcuts(section: Section) -> list[str]:
    """The baselines that are ahead of half a board or more."""
    if not ((board := section.board) and board.models):
        return []
    merits = board.weights @ section.scores[0].only(board.datasets, board.models + section.baselines).merits()
    methods, baselines = np.split(merits, [len(board.models)])
    return [
        f"{name} sees only one number per bag, yet it is ahead of {ahead} of the {len(methods)} ranked models."
        for name, merit in zip(section.baselines, baselines, strict=True)
        if 2 * (ahead := int((merit > methods).sum())) >= len(methods)
    ]


def coverage(section: Section, most: int = 40) -> list[str]:
    """A board's datasets, and what it leaves out."""
    if not ((board := section.board) and board.models):
        return []
    sentences = []
    if ranking := section.ranking:
        sizes = {name: f"{name} ({len(members)} averaged)" for name, members in ranking.averaged.items()}
        sentences.append(f"Datasets: {', '.join(sizes.get(name, name) for name in ranking.datasets)}.")
    if board.other_datasets:
        sentences.append(f"Not finished by every method, and left out: {some(board.other_datasets, most)}.")
    if missing := [model for model in board.listed_models if model not in board.models]:
        sentences.append(f"Not ranked, for missing results: {some(missing, 3 * most)}.")
    return [" ".join(sentences)] if sentences else []


def standings(report: Report) -> list[str]:
    """Where each of the user's models stands on its leaderboard."""
    return [
        _standing(section, model)
        for section in report.sections
        for model in section.own
        if section.board and model in section.board.listed_models
    ]


def _standing(section: Section, model: str) -> str:
    assert section.board is not None
    scores, field = section.scores[0], section.board.models
    where = f" ({section.title.lower()})" if section.title else ""
    block = scores.only(section.board.datasets if model in field else scores.datasets, [*{*field, model}])
    shared = ~np.isnan(block.values).any(axis=1)
    if not shared.any() or len(block.models) < 2:
        return f"{model}{where} has no finished dataset in common with the ranked methods."
    ranks = dict(zip(block.models, statistics.ranks(block.merits()[shared]).mean(axis=0), strict=True))
    if section.ranking and model in field:
        ranks = section.ranking.mean_ranks
    place = 1 + sum(rank < ranks[model] for rank in ranks.values())
    text = f"{model}{where} is in place {place} of {len(ranks)} by {scores.metric.heading}"
    if shared.sum() == 1:
        row = int(shared.argmax())
        text += f" on {block.datasets[row]}, with {number(block.values[row, block.models.index(model)])}"
    else:
        text += f", with a mean rank of {ranks[model]:.2f} on {shared.sum()} datasets"
    if model not in field:
        return f"{text}. It lacks some of the board's datasets, and so is not on it."
    pairs = section.ranking.pairs if section.ranking else section.comparisons
    if not any(model in (pair["model"], pair["against"]) and pair["significant"] is not None for pair in pairs):
        return f"{text}."
    beaten = _victories(pairs)
    outcomes = {"better": beaten.get(model), "worse": [other for other in beaten if model in beaten[other]]}
    found = [f"{word} than {in_words(others, 5)}" for word, others in outcomes.items() if others]
    if not found:
        critical = section.ranking and section.ranking.critical_difference
        gap = f": on so few datasets, that takes a gap of {critical:.1f} ranks" if critical else ""
        return f"{text}. It does not differ significantly from any other{gap}."
    return f"{text}. It is significantly {', and '.join(found)}."
