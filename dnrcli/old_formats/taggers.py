"""The settings of a stored tagger."""

from collections.abc import Mapping
from typing import Any


def tagger_settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Format 1 had no setting `phrases`. Its tags were single words."""
    return {"phrases": False, **stored}
