"""Learning from events: each list is judged as a hit or a miss, and each click joins its reader's state.

A reader's state is mainly their *interests*: the tags that they met most recently. An *offer* ranks candidates by those
tags. The *crowd* is the readers who gave feedback most recently. `Readers.status` has a row of flags and counts for
each reader.

`Readers.log` holds the articles that each reader has read, as a linked list from the newest. A link is a row's number
plus one, and 0 ends the list. A *loose* click is one that was not made in a shown list.

A tag's *source* is where it was found: an article's text, its pictures, or its publisher's tags. A hit or a miss
changes the reader's weights, by the tag that led the offer and by that tag's source.

`compiled.py` compiles these functions with numba.
"""

import numpy as np

from dnrcli.tags.adaptive.arrays import (
    ARTICLE,
    HAS_STATE,
    INTEREST_COUNT,
    LAST_READ,
    LOG_LENGTH,
    MISSED,
    READ_BEFORE,
    LooseClicks,
    Readers,
    ShownLists,
    TagIndex,
)
from dnrcli.tags.adaptive.crowd import join_crowd, leave_crowd
from dnrcli.tags.adaptive.offers import make_offer, tally_reading, view_of
from dnrcli.tags.adaptive.rules import HIT, MISS, NO_OFFER, NONE, Feedback, InterestSet, apply_feedback
from dnrcli.tags.adaptive.settings import Constants

_LOOSE_CLICK = Feedback(verdict=NO_OFFER, tag=NONE, source=NONE)  # a click that is neither a hit nor a miss


def follow_lists(
    index: TagIndex, readers: Readers, constants: Constants, shown: ShownLists, clicks: LooseClicks
) -> None:
    """Learn from shown lists and loose clicks, merged in time order. Within one second, lists come first.

    The caller must leave out anonymous readers.
    """
    lists = shown.lists
    no_history = lists.history[:0]  # empty, but of the type that numba expects
    next_list = 0
    next_click = 0
    while next_list < len(shown.times) or next_click < len(clicks.times):
        if next_list == len(shown.times):  # only clicks are left
            list_is_next = False
        elif next_click == len(clicks.times):  # only lists are left
            list_is_next = True
        else:
            list_is_next = shown.times[next_list] <= clicks.times[next_click]
        if list_is_next:
            user = lists.users[next_list]
            history = lists.history[lists.history_offsets[next_list] : lists.history_offsets[next_list + 1]]
            places = slice(lists.offsets[next_list], lists.offsets[next_list + 1])
            candidates = lists.candidates[places]
            _judge_list(index, readers, constants, user, history, candidates, labels=shown.labels[places])
            next_list += 1
        else:
            clicker = clicks.users[next_click]
            clicked = clicks.articles[next_click : next_click + 1]  # an array of one article
            _update_reader(index, readers, constants, clicker, no_history, clicked, feedback=_LOOSE_CLICK)
            next_click += 1


def follow_pool(
    index: TagIndex,
    readers: Readers,
    constants: Constants,
    clicks: LooseClicks,
    last_clicked: np.ndarray,
    pool_seconds: int,
) -> None:
    """Learn from a click log. A returning reader's click is judged against the unread articles of the pool.

    An article is in the pool for `pool_seconds` after a click on it. `last_clicked` holds the time of each article's
    newest click, and is updated here.
    """
    for row, user in enumerate(clicks.users):
        article = clicks.articles[row]
        time = clicks.times[row]
        if user >= 0:  # not anonymous
            history = articles_read(readers, user)
            is_candidate = last_clicked >= time - pool_seconds  # [articles]
            is_candidate[history] = False
            if len(history) and is_candidate[article]:
                candidates = np.flatnonzero(is_candidate).astype(np.int32)
                _judge_list(index, readers, constants, user, history, candidates, labels=candidates == article)
            else:  # No offer could have held this click: the reader is new, or the article was no candidate.
                clicked = clicks.articles[row : row + 1]
                _update_reader(index, readers, constants, user, history, clicked, feedback=_LOOSE_CLICK)
        last_clicked[article] = max(last_clicked[article], time)


def articles_read(readers: Readers, user: int) -> np.ndarray:
    """The articles that the reader has read, the newest first."""
    articles = []
    link = readers.status[user, LAST_READ]
    while link:
        articles.append(readers.log[link - 1, ARTICLE])
        link = readers.log[link - 1, READ_BEFORE]
    return np.array(articles, np.int32)


def forget(readers: Readers, constants: Constants, user: int) -> None:
    """Take a reader out of the crowd and the log. The caller must then clear the reader's rows of the other arrays."""
    leave_crowd(readers, constants, user)
    link = readers.status[user, LAST_READ]
    while link:
        row = readers.log[link - 1]
        link = row[READ_BEFORE]
        row[:] = 0


def _judge_list(
    index: TagIndex,
    readers: Readers,
    constants: Constants,
    user: int,
    history: np.ndarray,
    candidates: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Make the offer that the reader would have had, and learn from it.

    `labels` says whether each candidate was clicked. The offer is a hit if a clicked article is among its first
    `constants.top` articles.
    """
    offer = make_offer(index, readers, constants, user, history, candidates)
    best_clicked_score = offer.scores[labels].max() if labels.any() else 0.0
    is_hit = False
    if best_clicked_score > 0:  # a score of 0 means that no tag reached the article
        candidates_above = (offer.scores > best_clicked_score).sum()
        is_hit = candidates_above < constants.top
    feedback = Feedback(HIT if is_hit else MISS, offer.best_tag, offer.best_source)
    clicked = np.sort(candidates[labels])  # so that the order of the list does not matter
    _update_reader(index, readers, constants, user, history, clicked, feedback=feedback)


def _update_reader(
    index: TagIndex,
    readers: Readers,
    constants: Constants,
    user: int,
    history: np.ndarray,
    clicked: np.ndarray,
    feedback: Feedback,
) -> None:
    """Apply feedback to a reader's stored state. `history` is used only if they have no state yet."""
    status = readers.status[user]
    interests = readers.interests[user]
    if not status[HAS_STATE]:
        _store_first_state(index, readers, constants, user, history)
    # A tag's hotness is a sum over the crowd's states. So the reader leaves with the old state, and joins with the new.
    leave_crowd(readers, constants, user)

    count = apply_feedback(  # changes the interests and weights in place, and returns the new number of interests
        interests=InterestSet(interests, readers.marks),  # `marks` is scratch space, with an entry for each tag
        count=status[INTEREST_COUNT],
        weights=readers.weights[user],
        feedback=feedback,
        clicked=clicked,
        article_tags=index.articles,
        delta=constants.delta,  # how far a hit or a miss moves lambda, which weighs reading against the tag graph
    )
    status[INTEREST_COUNT] = count
    if feedback.verdict != NO_OFFER:
        status[MISSED] = feedback.verdict == MISS
    _add_to_log(readers, user, clicked)
    # Count again, for each interest, how often and how heavily its tag occurs in the articles that the reader has read.
    all_read = articles_read(readers, user)
    tally_reading(index, readers.marks, interests[:count], readers.log_weight_sums[user], all_read)

    join_crowd(readers, constants, user)


def _store_first_state(index: TagIndex, readers: Readers, constants: Constants, user: int, history: np.ndarray) -> None:
    reader = view_of(index, readers, constants, user, history)  # builds a state from the history, as none is stored
    count = len(reader.interests)
    readers.interests[user, :count] = reader.interests
    readers.weights[user] = reader.weights
    readers.status[user, HAS_STATE] = 1
    readers.status[user, INTEREST_COUNT] = count
    _add_to_log(readers, user, history)


def _add_to_log(readers: Readers, user: int, articles: np.ndarray) -> None:
    for article in articles:
        row = readers.counters[LOG_LENGTH]
        readers.log[row, ARTICLE] = article
        readers.log[row, READ_BEFORE] = readers.status[user, LAST_READ]
        readers.status[user, LAST_READ] = row + 1
        readers.counters[LOG_LENGTH] += 1
