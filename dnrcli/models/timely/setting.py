"""The setting `timely`, which all networks and adaptive-tags share."""

from dnrcli.settings import setting


def timely_setting() -> bool | None:
    return setting(None, "add a learnt term from an article's age, showings and clicks; auto does on a click log")
