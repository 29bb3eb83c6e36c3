"""Settings with which every model trains in seconds."""

from dataclasses import asdict

from dnrcli.models import registry
from tests.conftest import SMALL

QUICK = SMALL | {"epochs": 4, "heads": 4, "topic_width": 8, "encoder": "words", "title_length": 10, "retrieved": 200}
OWN = {
    "fim": {"history": 8, "title_length": 5, "epochs": 3, "batch_size": 32, "dropout": 0},
    "dnr-plus": {"trees": 5, "hidden": 4, "impressions": 600},
}


def quick(name, **changes):
    known = asdict(registry.create(name).settings)
    return {key: value for key, value in (QUICK | OWN.get(name, {}) | changes).items() if key in known}
