"""Every feature of dnr-plus, from its definition, by walking over the whole log for each candidate."""

from collections import namedtuple
from math import asinh, exp, inf, log, log1p, sqrt

import numpy as np

Shown = namedtuple("Shown", "user time reading articles clicks")
Click = namedtuple("Click", "user article time")
Request = namedtuple("Request", "user time history candidates device reading")
Article = namedtuple("Article", "serial category topic published text projected")

HALF_LIVES = {"2m": 120, "8m": 480, "20m": 1200, "30m": 1800, "3h": 10_800, "4h": 14_400, "6h": 21_600}
HALF_LIVES |= {"1d": 86_400, "2d": 172_800}
NEVER = 10**6


def decayed(events, now, half_life):
    """`events` are (time, amount)."""
    return sum(amount * 0.5 ** ((now - time) / HALF_LIVES[half_life]) for time, amount in events)


class LiteralFeatures:
    def __init__(self, articles, lists, clicks, kept):
        """`kept` has the sizes of the rings, and of the history whose text is read."""
        self.articles, self.lists, self.clicks, self.kept = articles, lists, clicks, kept

    def of(self, request):
        """A dictionary of features for each candidate."""
        rows = [self.candidate(request, article) for article in request.candidates]
        for row in rows:
            row["age in list"] = row["age"] - min(other["age"] for other in rows)
            row["share of the list seen"] = np.mean([other["times shown"] > 0 for other in rows])
        return [row | {f"{name} gap": row[name] - max(other[name] for other in rows) for name in row} for row in rows]

    def candidate(self, request, article):
        groups = (self.age, self.popularity, self.exposure, self.context, self.seen, self.habits, self.trails)
        groups += (self.visits, self.serials, self.categories, self.content)
        return {name: value for group in groups for name, value in group(request, article).items()}

    def first(self, article):
        times = [shown.time for shown in self.lists if article in shown.articles]
        return min(times + [click.time for click in self.clicks if click.article == article], default=inf)

    def own(self, user, before=None):
        return [click for click in self.clicks[:before] if click.user == user and user >= 0]

    def history(self, request):
        history = list(request.history)
        for click in self.own(request.user)[-self.kept["clicks"] :]:
            if click.article not in history:
                history.append(click.article)
        return history

    def clicks_on(self, wanted):
        return [(click.time, 1) for click in self.clicks if wanted(click.article)]

    def expected_on(self, wanted):
        return [(s.time, max(s.clicks, 1) / len(s.articles)) for s in self.lists for a in s.articles if wanted(a)]

    def age(self, request, article):
        published = self.articles[article].published
        return {
            "age": log1p(max(request.time - self.first(article), 0) / 600),
            "published": -1 if published is None else log1p(max(request.time - published, 0) / 600),
        }

    def popularity(self, request, article):
        clicks = self.clicks_on(article.__eq__)
        found = {f"clicks {h}": log(decayed(clicks, request.time, h) + 0.1) for h in HALF_LIVES}
        latest = max([self.first(article), *(time for time, _ in clicks)])
        return found | {
            "idle": log1p(max(request.time - latest, 0) / 60),
            "click trend": found["clicks 30m"] - found["clicks 3h"],
            "quick click trend": found["clicks 8m"] - found["clicks 30m"],
        }

    def exposure(self, request, article):
        showings = [(shown.time, 1) for shown in self.lists if article in shown.articles]
        found = {}
        for h in HALF_LIVES:
            clicks, expected = (
                decayed(of(article.__eq__), request.time, h) for of in (self.clicks_on, self.expected_on)
            )
            found[f"showings {h}"] = log(decayed(showings, request.time, h) + 1)
            found[f"expected clicks {h}"] = log(expected + 0.03)
            found[f"click rate {h}"] = log((clicks + 1) / (expected + 1))
        return found | {
            "showing trend": found["showings 30m"] - found["showings 3h"],
            "list length of its showings": found["showings 3h"] - found["expected clicks 3h"],
        }

    def context(self, request, article):
        views = [(shown.time, 1) for shown in self.lists if shown.reading == article]
        return {f"page views {h}": log(decayed(views, request.time, h) + 0.3) for h in HALF_LIVES} | {
            "list length": log(len(request.candidates)),
            "device": request.device,
            "on an article's page": int(request.reading >= 0),
            "is the page": int(request.reading == article),
        }

    def seen(self, request, article):
        sightings = []
        for shown in self.lists:
            if shown.user == request.user >= 0:
                sightings += [(min(request.time - shown.time, NEVER), other, "list") for other in shown.articles]
                sightings += (
                    [(min(request.time - shown.time, NEVER), shown.reading, "page")] if shown.reading >= 0 else []
                )
        sightings = sightings[-self.kept["sightings"] :]
        ages = [age for age, other, where in sightings if (other, where) == (article, "list")]
        last_list = min((age for age, _, _ in sightings), default=NEVER)
        return {
            "times shown": log1p(len(ages)),
            "times shown in this visit": sum(age <= 1800 for age in ages),
            "since shown": log1p(min(ages, default=NEVER) / 60),
            "in the last list": int(last_list in ages),
            "page opened": int(any((other, where) == (article, "page") for _, other, where in sightings)),
            "new since the last list": int(not sightings or self.first(article) > request.time - last_list),
            "since the last list": log1p(last_list / 60),
        }

    def habits(self, request, article):
        own, born = self.own(request.user)[-self.kept["clicks"] :], min(self.first(article), request.time)
        found = {"read before": int(article in self.history(request))}
        names = ("clicks in this visit", "age at the last click", "usual age", "age against the usual")
        if not own:
            unknown = {"since the last click": log1p(NEVER / 60), "apart from the last click": log1p(NEVER / 600)}
            return found | unknown | dict.fromkeys((*names, "last article's age", "newer than the last"), 0)
        ages, last_born = [log1p((c.time - self.first(c.article)) / 600) for c in own], self.first(own[-1].article)
        return found | {
            "since the last click": log1p(min(request.time - own[-1].time, NEVER) / 60),
            "apart from the last click": log1p(min(abs(born - last_born), NEVER) / 600),
            "clicks in this visit": log1p(sum(request.time - click.time <= 1800 for click in own)),
            "age at the last click": asinh((own[-1].time - born) / 600),
            "usual age": np.mean(ages),
            "age against the usual": log1p((request.time - born) / 600) - np.mean(ages),
            "last article's age": ages[-1],
            "newer than the last": asinh((born - last_born) / 60),
        }

    def pairs(self, source, kind):
        """The (partner, time) that are kept for an article."""
        found = []
        for place, click in enumerate(self.clicks):
            for earlier in self.own(click.user, place)[-1 if kind == "next" else -5 :]:
                if earlier.article == source != click.article:
                    found.append((click.article, click.time))
                elif kind == "together" and click.article == source != earlier.article:
                    found.append((earlier.article, click.time))
        return found[-self.kept[kind] :]

    def trail(self, sources, kind, article, now):
        count = share = 0
        for pairs in (self.pairs(source, kind) for source in sources):
            weights = [(partner, 1800 / (1800 + now - time)) for partner, time in pairs]
            count += sum(partner == article for partner, _ in pairs) / sqrt(len(pairs) + 1)
            if pairs:
                own = sum(weight for partner, weight in weights if partner == article)
                share += own / sum(weight for _, weight in weights) * len(pairs) / (len(pairs) + 3)
        return count, share

    def trails(self, request, article):
        near, found, shares = [click.article for click in self.own(request.user)[-5:]], {}, {}
        kinds = {"next": (near[-1:], "next"), "together": (near, "together"), "with the last": (near[-1:], "together")}
        for name, (sources, kind) in (kinds | {"next but one": (near[-2:-1], "next")}).items():
            count, shares[name] = self.trail(sources, kind, article, request.time)
            found |= {name: log(count + 0.03), f"{name} share": log(shares[name] + 0.001)}
        if not near:
            return found | {"next lift": 0, "together lift": 0, "last article's pairs": 0}
        own, everything = (
            decayed(self.clicks_on(wanted), request.time, "3h") for wanted in (article.__eq__, lambda _: True)
        )
        steps = [
            c
            for n, c in enumerate(self.clicks)
            if [e.article for e in self.own(c.user, n)[-1:]] == near[-1:] != [c.article]
        ]
        return found | {
            "next lift": log((shares["next"] + 0.001) / (own / everything + 0.001)),
            "together lift": log((shares["together"] / len(near) + 0.001) / (own / everything + 0.001)),
            "last article's pairs": log1p(len(steps)),
        }

    def visits(self, request, article):
        def kind(user, time, before=None):
            gap = time - max((click.time for click in self.own(user, before)), default=-inf)
            return "opening" if gap > 1800 else "later" if gap > 120 else "quick"

        found = {}
        for name in ("opening", "later", "quick"):
            clicks = [
                (c.time, 1)
                for n, c in enumerate(self.clicks)
                if c.article == article and kind(c.user, c.time, n) == name
            ]
            found |= {f"{name} clicks {h}": log(decayed(clicks, request.time, h) + 0.1) for h in ("20m", "4h")}
        return found | {
            "clicks like this one": found[f"{kind(request.user, request.time)} clicks 20m"],
            "share of opening clicks": found["opening clicks 4h"]
            - max(found["later clicks 4h"], found["quick clicks 4h"]),
        }

    def serials(self, request, article):
        own, read = (
            self.articles[article].serial,
            [self.articles[other].serial for other in self.history(request)[-20:]],
        )
        return {
            "ids behind the newest": log1p(max(self.articles[other].serial for other in request.candidates) - own),
            "ids from the last": asinh(own - read[-1]) if read else 0,
            "ids apart from the last": log1p(abs(own - read[-1])) if read else 0,
            "ids apart from the nearest": log1p(min((abs(own - other) for other in read), default=0)),
        }

    def categories(self, request, article):
        history, found = self.history(request), {}
        last = [request.reading] if request.reading >= 0 else history[-1:]
        for name, field in (("category", "category"), ("subcategory", "topic")):
            own = getattr(self.articles[article], field)
            for feature, read in (
                (f"{name} share", history),
                (f"recent {name} share", history[-10:]),
                (f"last {name}", last),
            ):
                same = [getattr(self.articles[other], field) == own != "" for other in read]
                found[feature] = sqrt(np.mean(same)) if same else 0
        return found

    def content(self, request, article):
        history = self.history(request)[-self.kept["history"] :]
        found = {"history length": log1p(len(history))}
        for prefix, field, sharpness in (("", "text", 20), ("projected ", "projected", 10)):
            own, read = (
                getattr(self.articles[article], field),
                [getattr(self.articles[other], field) for other in history],
            )
            found[f"{prefix}mean"] = own @ sum(read) / np.linalg.norm(sum(read)) if read else 0
            found[f"{prefix}nearest"] = (
                log(np.mean([exp(sharpness * own @ v) for v in read])) / sharpness if read else 0
            )
            found[f"{prefix}last"] = own @ read[-1] if read else 0
        return found
