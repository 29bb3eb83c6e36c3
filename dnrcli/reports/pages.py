"""Self-contained HTML pages."""

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from dnrcli.reports.table import Strong, plain, web_link


def render(template: str, **values: object) -> str:
    environment = Environment(
        loader=PackageLoader("dnrcli.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value,
    )
    environment.tests["strong"] = lambda cell: isinstance(cell, Strong)
    environment.filters["web_link"] = web_link
    return environment.get_template(template).render(**values) + "\n"
