"""Telling a profile what was worth reading."""

from collections.abc import Sequence
from pathlib import Path

from dnrcli.errors import InputError, UsageError
from dnrcli.reading.profile import Profile, editing


def feedback(path: Path, liked: Sequence[str] = (), skipped: Sequence[str] = (), forget: Sequence[str] = ()) -> Profile:
    """Either all of it is saved or, after an error, none."""
    if not (liked or skipped or forget):
        raise UsageError("Say what to learn: --liked ID, --skipped ID or --forget WORDS.")
    with editing(path) as profile:
        likes, skips = ([profile.find(name) for name in names] for names in (liked, skipped))
        if both := set(likes) & set(skips):
            raise UsageError(f"{both.pop()} is both liked and skipped.")
        for key in (*skips, *likes):
            profile.rate(key, key in likes)
        for keyword in forget:
            kept = [
                interest for interest in profile.interests if interest.strip('"').lower() != keyword.strip('"').lower()
            ]
            if kept == profile.interests:
                raise InputError(f"{keyword!r} is not one of the interests: {', '.join(kept) or 'there are none'}.")
            profile.interests = kept
    return profile
