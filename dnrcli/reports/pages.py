"""Self-contained HTML pages."""

from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from dnrcli.reports.table import Strong, safe_line, web_link


def render(template: str, package: str = "dnrcli.reports", /, **values: object) -> str:
    """Fill a template from the folder `templates` of `package`. It may extend a template of `dnrcli.reports`."""
    return _environment(package).get_template(template).render(**values) + "\n"


@cache
def _environment(package: str) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("dnrcli.reports")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_without_control_characters,
    )
    environment.tests["strong"] = lambda cell: isinstance(cell, Strong)  # whether a table's cell is to be bold
    environment.filters["web_link"] = web_link  # makes an address safe to use as a link
    return environment


def _without_control_characters(value: object) -> object:
    """Every value that a template prints goes through this. `Markup` is HTML that dnr made, so it is kept."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return safe_line(value)
    return value
