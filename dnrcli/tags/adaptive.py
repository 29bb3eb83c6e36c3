"""The adaptive tag algorithm (equations 1-5), as compiled loops over numbered tags, articles and readers."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from dnrcli.core.compiled import compiled
from dnrcli.settings import setting
from dnrcli.tags.reader import BETA_FLOOR, Rules


@dataclass(frozen=True)
class AdaptiveSettings(Rules):
    scale: Literal["literal", "balanced"] | None = setting(None, "add the four terms as printed, or each scaled to 1")
    first: Literal["high", "low"] | None = setting(None, "which share of the tag puts an article first")
    crowd: int | None = setting(None, "the latest readers that the hot term sums over; 0 is all, as printed", 0)
    hottest: int | None = setting(None, "the candidates' hottest tags that are scored too; 0 is as printed", 0)
    future: bool | None = setting(None, "whether the future term counts, as printed")
    graph_term: Literal["always", "after-miss"] = setting("always", "after-miss is the paper's faster variant")
    top: int = setting(5, "K: a click among this many is a hit", 1)
    neighbours: int = setting(5, "graph neighbours that follow each tag", 0)

    def compiled(self) -> "Constants":
        return Constants(
            size=self.size,
            crowd=self.crowd or 0,
            hottest=self.hottest or 0,
            top=self.top,
            start_lambda=self.start_lambda,
            start_beta=self.start_beta,
            delta=self.delta,
            alpha1=self.alpha1,
            alpha2=self.alpha2,
            alpha3=self.alpha3,
            balanced=self.scale == "balanced",
            low_first=self.first == "low",
            future=self.future is not False,
            always_graph=self.graph_term == "always",
        )


class Constants(NamedTuple):
    size: int
    crowd: int
    hottest: int
    top: int
    start_lambda: float
    start_beta: float
    delta: float
    alpha1: float
    alpha2: float
    alpha3: float
    balanced: bool
    low_first: bool
    future: bool
    always_graph: bool


class TagIndex(NamedTuple):
    spans: np.ndarray  # [articles, 2]: where an article's entries start and stop in the next three
    tags: np.ndarray  # of each article, in order
    source: np.ndarray
    log_weight: np.ndarray  # log(count / the article's number of tags)
    correlation: np.ndarray  # for each tag: equation 4
    neighbours: np.ndarray  # [tags, neighbours], the strongest first, then NONE
    order: np.ndarray  # for each tag: breaks ties, the lowest first


class Readers(NamedTuple):
    """Equation 2 is a running total, `hot`, so it takes no pass over the readers."""

    interests: np.ndarray  # int32 [readers, size, 5]: A, the newest first
    sums: np.ndarray  # [readers, size]: each of those tags' log weights, summed over the articles read
    weights: np.ndarray  # [readers, 4]: beta of each source, and lambda
    status: np.ndarray  # int64 [readers, 7]
    hot: np.ndarray  # for each tag
    crowd: np.ndarray  # int64 [4]
    log: np.ndarray  # int32 [entries, 2]: an article that was read, and the same reader's entry before it
    work: np.ndarray  # [tags, 3], zero between calls


NONE = -1
TAG, SOURCE, AGE, FUTURE_AGE, READ = range(5)  # of an interest. AGE is r, FUTURE_AGE is r~, READ counts articles.
LAMBDA = 3
# Of a reader's status. Links to readers and to entries of the log are their numbers plus one, so that zero is none.
KNOWN, HELD, MISSED, IN_CROWD, OLDER, NEWER, LAST_ENTRY = range(7)
OLDEST, NEWEST, MEMBERS, ENTRIES = range(4)  # of the crowd; the last counts the log
_OFFERED, _OFFERED_SUM, _MARK = range(3)  # of `work`
_DIGITS = 9  # scores that agree to this many decimals are tied
_SMALLEST_SCALE = 1e-3


@compiled
def _take_in(index: TagIndex, work: np.ndarray, interests: np.ndarray, held: int, articles: np.ndarray) -> int:
    """Put the tags of newly read articles at the front of A. Gives how many A then holds."""
    size = len(interests)
    old = interests[:held].copy()
    added = 0
    for article in articles[::-1]:
        for entry in range(index.spans[article, 1] - 1, index.spans[article, 0] - 1, -1):
            if added < size and not work[index.tags[entry], _MARK]:
                work[index.tags[entry], _MARK] = 1
                interests[added, TAG], interests[added, SOURCE] = index.tags[entry], index.source[entry]
                added += 1
    held = added
    for interest in old:
        if held < size and not work[interest[TAG], _MARK]:
            interests[held] = interest
            held += 1
    for place in range(added):
        interests[place, AGE] = place
        interests[place, FUTURE_AGE] = held - place
        work[interests[place, TAG], _MARK] = 0
    return held


@compiled
def _tally(index: TagIndex, work: np.ndarray, interests: np.ndarray, sums: np.ndarray, read: np.ndarray) -> None:
    """For each tag of A, count the articles read with it and sum its log weights there."""
    for place in range(len(interests)):
        work[interests[place, TAG], _MARK] = place + 1
        interests[place, READ] = 0
        sums[place] = 0.0
    for article in read:
        for entry in range(index.spans[article, 0], index.spans[article, 1]):
            place = int(work[index.tags[entry], _MARK]) - 1
            if place >= 0:
                interests[place, READ] += 1
                sums[place] += index.log_weight[entry]
    for place in range(len(interests)):
        work[interests[place, TAG], _MARK] = 0


@compiled
def _log_shares(interest: np.ndarray, total: float, weights: np.ndarray, alpha: float) -> float:
    """One reader's term of equations 1 and 2."""
    return alpha ** float(interest[AGE]) * (total + interest[READ] * math.log(weights[interest[SOURCE]]))


@compiled
def _reader(
    index: TagIndex, readers: Readers, rules: Constants, user: int, history: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A, its sums and the weights: the reader's own or, before any feedback, made from the history."""
    if user >= 0 and readers.status[user, KNOWN]:
        held = readers.status[user, HELD]
        return readers.interests[user, :held], readers.sums[user, :held], readers.weights[user]
    interests = np.zeros((rules.size, 5), np.int32)
    sums = np.zeros(rules.size)
    weights = np.full(4, rules.start_beta)
    weights[LAMBDA] = rules.start_lambda
    held = _take_in(index, readers.work, interests, 0, history)
    _tally(index, readers.work, interests[:held], sums, history)
    return interests[:held], sums[:held], weights


@compiled
def _hottest(hot: np.ndarray, order: np.ndarray, offered: np.ndarray, count: int) -> np.ndarray:
    """Heat is negative. Of two tags that are as hot, the one with the lower `order` comes first."""
    tags = np.full(count + 1, NONE, np.int32)
    heats = np.zeros(count + 1)
    for tag in offered if count else offered[:0]:
        heat = np.round(hot[tag], _DIGITS)
        if heat < 0:
            place = count
            while place and (
                heat < heats[place - 1] or (heat == heats[place - 1] and order[tag] < order[tags[place - 1]])
            ):
                tags[place], heats[place] = tags[place - 1], heats[place - 1]
                place -= 1
            tags[place] = tag
            heats[place] = heat
    return tags[:count]


@compiled
def _scored_tags(
    index: TagIndex, readers: Readers, rules: Constants, known: bool, own: np.ndarray, offered: np.ndarray
) -> np.ndarray:
    """A's tags, then those lent to it: neighbours in its free places until feedback comes, and the hottest."""
    tags = np.empty(rules.size + rules.hottest, np.int32)
    count = len(own)
    tags[:count] = own
    for tag in own[:0] if known else own:
        for other in index.neighbours[tag]:
            if other != NONE and count < rules.size and other not in tags[:count]:
                tags[count] = other
                count += 1
    for tag in _hottest(readers.hot, index.order, offered, rules.hottest):
        if tag != NONE and tag not in tags[:count]:
            tags[count] = tag
            count += 1
    return tags[:count]


@compiled
def _count_offered(index: TagIndex, work: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Note in `work` how many candidates have each tag, and its log weights there. Gives the distinct tags."""
    entries = 0
    for article in candidates:
        entries += index.spans[article, 1] - index.spans[article, 0]
    offered = np.empty(entries, np.int32)
    count = 0
    for article in candidates:
        for entry in range(index.spans[article, 0], index.spans[article, 1]):
            tag = index.tags[entry]
            offered[count] = tag
            count += work[tag, _OFFERED] == 0
            work[tag, _OFFERED] += 1
            work[tag, _OFFERED_SUM] += index.log_weight[entry]
    return offered[:count]


@compiled
def _rank_tags(
    index: TagIndex, readers: Readers, rules: Constants, user: int, history: np.ndarray, candidates: np.ndarray
) -> tuple[np.ndarray, int, int]:
    """The tags by equation 5, the best first; then the best one that a candidate has, and its source."""
    interests, sums, weights = _reader(index, readers, rules, user, history)
    known = user >= 0 and readers.status[user, KNOWN] != 0
    work = readers.work
    in_crowd = known and readers.status[user, IN_CROWD] != 0
    missed = known and readers.status[user, MISSED] != 0
    offered = _count_offered(index, work, candidates)
    tags = _scored_tags(index, readers, rules, known, interests[:, TAG].copy(), offered)
    terms = np.zeros((4, len(tags)))
    sources = np.zeros(len(tags), np.int32)
    for place, tag in enumerate(tags):
        future_age = rules.size
        terms[1, place] = readers.hot[tag]  # (2)
        if place < len(interests):
            sources[place], future_age = interests[place, SOURCE], interests[place, FUTURE_AGE]
            terms[0, place] = _log_shares(interests[place], sums[place], weights, rules.alpha1)  # (1)
            if not in_crowd:
                terms[1, place] += _log_shares(interests[place], sums[place], weights, rules.alpha2)
        if rules.future and work[tag, _OFFERED]:
            shares = work[tag, _OFFERED_SUM] + work[tag, _OFFERED] * math.log(weights[sources[place]])
            terms[2, place] = rules.alpha3 ** float(future_age) * shares  # (3)
        if rules.always_graph or missed:
            terms[3, place] = index.correlation[tag]  # (4)
    if rules.balanced and len(tags):
        for term in terms:
            term /= max(np.abs(term).max(), _SMALLEST_SCALE)
    scores = (1 - weights[LAMBDA]) * terms[3] - weights[LAMBDA] * (terms[0] + terms[1] + terms[2])  # (5)
    order = np.argsort(-np.round(scores, _DIGITS), kind="mergesort")  # the newest wins a tie
    best = NONE
    source = NONE
    for place in order[::-1]:
        if work[tags[place], _OFFERED]:
            best = tags[place]
            source = sources[place]
    for tag in offered:
        work[tag, _OFFERED] = work[tag, _OFFERED_SUM] = 0
    return tags[order], best, source


@compiled
def offer(
    index: TagIndex, readers: Readers, rules: Constants, user: int, history: np.ndarray, candidates: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int, int]:
    """Each candidate's score and the tag that reached it; then the best tag that has a candidate, and its source.

    The whole part of a score is its tag's place from the end of the ranked tags and their neighbours. The fraction
    orders the articles of one tag by its share in them. A candidate that no tag reaches has 0 and NONE.
    """
    ranked, best, source = _rank_tags(index, readers, rules, user, history, candidates)
    around = index.neighbours[ranked].ravel()
    listed = np.concatenate((ranked, around[around != NONE]))
    work = readers.work
    for place in range(len(listed) - 1, -1, -1):
        work[listed[place], _MARK] = len(listed) - place
    scores = np.zeros(len(candidates))
    reached = np.full(len(candidates), NONE, np.int32)
    for place, article in enumerate(candidates):
        for entry in range(index.spans[article, 0], index.spans[article, 1]):
            whole = work[index.tags[entry], _MARK]
            if whole > scores[place]:
                nearness = 1 / (2 - index.log_weight[entry])  # rises with the share, from 0 to 1/2
                scores[place], reached[place] = (
                    whole - (nearness if rules.low_first else 1 - nearness),
                    index.tags[entry],
                )
    for tag in listed:
        work[tag, _MARK] = 0
    return scores, reached, best, source


@compiled
def _add_heat(readers: Readers, rules: Constants, user: int, sign: float) -> None:
    for place in range(readers.status[user, HELD]):
        interest = readers.interests[user, place]
        readers.hot[interest[TAG]] += sign * _log_shares(
            interest, readers.sums[user, place], readers.weights[user], rules.alpha2
        )


@compiled
def _leave_crowd(readers: Readers, rules: Constants, user: int) -> None:
    status = readers.status
    crowd = readers.crowd
    _add_heat(readers, rules, user, -1.0)
    older = status[user, OLDER]
    newer = status[user, NEWER]
    if older:
        status[older - 1, NEWER] = newer
    else:
        crowd[OLDEST] = newer
    if newer:
        status[newer - 1, OLDER] = older
    else:
        crowd[NEWEST] = older
    status[user, IN_CROWD], crowd[MEMBERS] = 0, crowd[MEMBERS] - 1


@compiled
def _join_crowd(readers: Readers, rules: Constants, user: int) -> None:
    status = readers.status
    crowd = readers.crowd
    _add_heat(readers, rules, user, 1.0)
    status[user, IN_CROWD], status[user, OLDER], status[user, NEWER] = 1, crowd[NEWEST], 0
    if crowd[NEWEST]:
        status[crowd[NEWEST] - 1, NEWER] = user + 1
    else:
        crowd[OLDEST] = user + 1
    crowd[NEWEST], crowd[MEMBERS] = user + 1, crowd[MEMBERS] + 1
    if rules.crowd and crowd[MEMBERS] > rules.crowd:
        _leave_crowd(readers, rules, crowd[OLDEST] - 1)


@compiled
def _note_read(readers: Readers, user: int, articles: np.ndarray) -> None:
    for article in articles:
        entry = readers.crowd[ENTRIES]
        readers.log[entry, 0], readers.log[entry, 1] = article, readers.status[user, LAST_ENTRY]
        readers.status[user, LAST_ENTRY] = readers.crowd[ENTRIES] = entry + 1


@compiled
def all_read(readers: Readers, user: int) -> np.ndarray:
    read = [np.int32(0) for _ in range(0)]
    link = readers.status[user, LAST_ENTRY]
    while link:
        read.append(readers.log[link - 1, 0])
        link = readers.log[link - 1, 1]
    return np.array(read, np.int32)


@compiled
def feedback(
    index: TagIndex,
    readers: Readers,
    rules: Constants,
    user: int,
    history: np.ndarray,
    clicked: np.ndarray,
    verdict: int,
    best: int,
    source: int,
) -> None:
    """The rules of the paper's Table 1. `verdict` is 1 for a hit, -1 for a miss and 0 for a click without an offer."""
    status = readers.status[user]
    interests = readers.interests[user]
    weights = readers.weights[user]
    if not status[KNOWN]:
        first, _, start = _reader(index, readers, rules, user, history)
        interests[: len(first)] = first
        weights[:] = start
        status[KNOWN] = 1
        status[HELD] = len(first)
        _note_read(readers, user, history)
    if status[IN_CROWD]:
        _leave_crowd(readers, rules, user)
    if verdict:
        weights[LAMBDA] = min(1.0, max(0.0, weights[LAMBDA] + verdict * rules.delta))
        status[MISSED] = verdict < 0
        if source != NONE:
            weights[source] = math.sqrt(weights[source]) if verdict > 0 else max(BETA_FLOOR, weights[source] ** 2)
    if verdict < 0:
        kept = 0
        for place in range(status[HELD]):
            if interests[place, TAG] != best:
                interests[kept] = interests[place]
                interests[kept, AGE] += 1
                interests[kept, FUTURE_AGE] += 1
                kept += 1
        status[HELD] = kept
    status[HELD] = _take_in(index, readers.work, interests, status[HELD], clicked)
    _note_read(readers, user, clicked)
    _tally(index, readers.work, interests[: status[HELD]], readers.sums[user], all_read(readers, user))
    for place in range(status[HELD] if verdict > 0 else 0):
        if interests[place, TAG] == best:
            interests[place, AGE] = interests[place, FUTURE_AGE] = 0
    _join_crowd(readers, rules, user)


@compiled
def forget(readers: Readers, rules: Constants, user: int) -> None:
    """Take a reader out of the crowd and the log. Their own rows are then for the caller to clear."""
    if readers.status[user, IN_CROWD]:
        _leave_crowd(readers, rules, user)
    link = readers.status[user, LAST_ENTRY]
    while link:
        entry = readers.log[link - 1]
        link = entry[1]
        entry[:] = 0


@compiled
def _respond(
    index: TagIndex,
    readers: Readers,
    rules: Constants,
    user: int,
    history: np.ndarray,
    candidates: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Make the offer that the reader would have had, and learn from what they clicked."""
    scores, _, best, source = offer(index, readers, rules, user, history, candidates)
    highest = scores[labels].max() if labels.any() else 0.0
    verdict = 1 if highest > 0 and (scores > highest).sum() < rules.top else -1
    feedback(index, readers, rules, user, history, np.sort(candidates[labels]), verdict, best, source)


@compiled
def offer_lists(
    index: TagIndex,
    readers: Readers,
    rules: Constants,
    users: np.ndarray,
    history: np.ndarray,
    history_offsets: np.ndarray,
    candidates: np.ndarray,
    offsets: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    scores = np.empty(len(candidates))
    reached = np.empty(len(candidates), np.int32)
    for row, user in enumerate(users):
        read = history[history_offsets[row] : history_offsets[row + 1]]
        start = offsets[row]
        stop = offsets[row + 1]
        scores[start:stop], reached[start:stop], _, _ = offer(index, readers, rules, user, read, candidates[start:stop])
    return scores, reached


@compiled
def follow_lists(
    index: TagIndex,
    readers: Readers,
    rules: Constants,
    lists: tuple[np.ndarray, ...],
    clicks: tuple[np.ndarray, ...],
) -> None:
    """Learn from shown lists and from loose clicks, in time order."""
    users, times, history, history_offsets, candidates, offsets, labels = lists
    click_users, click_news, click_times = clicks
    row = click = 0
    while row < len(users) or click < len(click_users):
        if row < len(users) and (click == len(click_users) or times[row] <= click_times[click]):
            read = history[history_offsets[row] : history_offsets[row + 1]]
            start = offsets[row]
            stop = offsets[row + 1]
            _respond(index, readers, rules, users[row], read, candidates[start:stop], labels[start:stop])
            row += 1
        else:
            feedback(
                index, readers, rules, click_users[click], history[:0], click_news[click : click + 1], 0, NONE, NONE
            )
            click += 1


@compiled
def follow_pool(
    index: TagIndex,
    readers: Readers,
    rules: Constants,
    latest: np.ndarray,
    pool_seconds: int,
    users: np.ndarray,
    news: np.ndarray,
    times: np.ndarray,
) -> None:
    """Learn from a click log. A returning reader's click answers an offer from the pool; `latest` moves the pool."""
    for row, user in enumerate(users):
        if user >= 0:
            read = all_read(readers, user)
            pooled = latest >= times[row] - pool_seconds
            pooled[read] = False
            if len(read) and pooled[news[row]]:
                candidates = np.flatnonzero(pooled).astype(np.int32)
                _respond(index, readers, rules, user, read, candidates, candidates == news[row])
            else:
                feedback(index, readers, rules, user, read[:0], news[row : row + 1], 0, NONE, NONE)
        latest[news[row]] = max(latest[news[row]], times[row])
