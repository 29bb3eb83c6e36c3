"""The names of feeds in messages and on the page. A private feed's address holds a secret, which a name hides."""

import re
from collections import Counter
from collections.abc import Mapping

_LOGIN = re.compile(r"(?<=://)[^/?]*@")  # "me:secret@" in https://me:secret@a.example
# People also type a password with an unescaped / or ?, as in https://me:pa/ss@a.example. _LOGIN would miss that.
_USER_AND_ANY_PASSWORD = re.compile(
    r"(?<=://)[^/?:@\[]*:"  # the user and a colon; a [ would start an IPv6 address instead
    r"(?!\d+[/?])"  # what follows the colon must not be a port, as in host:8080/
    r"[^@]*@"  # the password
)
_LONG_RUN = re.compile(r"[A-Za-z0-9]{16,}|[0-9a-fA-F-]{32,}")  # 16 or more letters and digits, or a UUID
_DIGITS_OF_A_KEY = 2  # a long run with at least so many digits is taken to be a key, and not a word
# A part of the name of a query parameter that may hold a secret, such as "api_key".
_SECRET_NAME = re.compile(r"(?i)key|token|auth|secret|sig|pass|pw|code|hash|session|user|private|access")
# The value of a query parameter that is safe to show, such as "tram", "New+York" or "25".
_PLAIN_VALUE = re.compile(
    r"(?:[a-z]{1,15}|[A-Z][a-z]{1,15})"  # a short word, in lower case or capitalised,
    r"(?:(?:[+_-]|%20)[A-Za-z]{1,15}){0,4}"  # and up to four more, each after a separator;
    r"|\d{1,4}"  # or a small number
)


def without_login_and_query(url: str) -> str:
    url = _USER_AND_ANY_PASSWORD.sub("", url, count=1)
    url = _LOGIN.sub("", url)
    return url.partition("?")[0]


def without_secrets(source: str) -> str:
    """The address without its login, its query, and anything that looks like a key. A file's path stays as it is.

    >>> without_secrets("https://me:pa/ss@a.example/private/9f8e7d6c5b4a3210/rss?email=me@b.example")
    'https://a.example/private/…/rss'
    """
    if "://" not in source:
        return source
    return _LONG_RUN.sub(_hidden_if_a_key, without_login_and_query(source))


def _hidden_if_a_key(run: re.Match[str]) -> str:
    text = run.group()
    digit_count = sum(character.isdigit() for character in text)
    return "…" if digit_count >= _DIGITS_OF_A_KEY else text


def distinct_names(addresses: Mapping[int, str]) -> dict[int, str]:
    """A name for each feed, by its number.

    If feeds differ only in their query, each name gets the harmless parameters that differ, and the feed's number.

    >>> distinct_names({1: "https://a.example/rss?q=tram&key=k3y", 2: "https://a.example/rss?q=ferry&key=k3y"})[2]
    'https://a.example/rss?q=ferry (feed 2)'
    """
    names = {num: without_secrets(address) for num, address in addresses.items()}
    parameters = {num: _query_parameters(address) for num, address in addresses.items()}
    count_of_name = Counter(names.values())  # how many feeds share each name
    count_with_parameter: Counter[tuple[str, str]] = Counter()  # by (name, parameter): how many feeds have both
    for num, name in names.items():
        for parameter in set(parameters[num]):
            count_with_parameter[name, parameter] += 1
    distinct = {}
    for num, name in names.items():
        # A parameter differs if some feed of the same name lacks it.
        differing = [
            parameter for parameter in parameters[num] if count_with_parameter[name, parameter] < count_of_name[name]
        ]
        query = "&".join(filter(_is_plain, differing))
        with_query = f"{name}?{query}" if query else name
        distinct[num] = name if count_of_name[name] == 1 else f"{with_query} (feed {num})"
    return distinct


def _query_parameters(address: str) -> list[str]:
    """Each parameter is a text such as "q=tram"."""
    _, _, query = address.partition("?")
    return query.split("&")


def _is_plain(parameter: str) -> bool:
    """Whether the parameter is safe to show: neither its name nor its value suggests a secret."""
    name, _, value = parameter.partition("=")
    return not _SECRET_NAME.search(name) and _PLAIN_VALUE.fullmatch(value) is not None
