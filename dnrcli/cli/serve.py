from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dnrcli.cli.options import Device, Explore, KeepDays, LastingFor, NewVectors, Pictures, SiteOption, piped_if_any
from dnrcli.errors import missing_extra


def serve(
    state: Annotated[Path, Option(metavar="DIR", help="Keeps the log, the model and all else that a restart needs.")],
    model: Annotated[
        Path | None, Argument(metavar="MODEL", help="If left out: read from stdin, or else the one that --state has.")
    ] = None,
    host: Annotated[
        str, Option(metavar="H", help="An address other than loopback needs a token in DNR_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes a free one.")] = 8000,
    log: Annotated[
        str | None, Option(metavar="URL", help="A Redis or Valkey server, as in redis://host:6379/0.")
    ] = None,
    site: SiteOption = None,
    retrain: Annotated[
        str | None, Option(metavar="AGE", help="Train a new model from the log this often, as in 24h.")
    ] = None,
    keep_days: KeepDays = 60,
    trim_log: Annotated[
        bool, Option("--trim-log", help="Delete the log's clicks and showings once they are older than --keep-days.")
    ] = False,
    explore: Explore = None,
    refresh: LastingFor = None,
    pictures: Pictures = None,
    article_vectors: NewVectors = None,
    device: Device = "auto",
) -> None:
    """Serve recommendations over HTTP, and update them after each click."""
    model = model or piped_if_any("MODEL")
    has_serve_extra = all(find_spec(package) for package in ("fastapi", "prometheus_client", "uvicorn"))
    if not has_serve_extra:
        raise missing_extra("serve", "serve")
    # These modules need the extra, so they are imported only after the check.
    from dnrcli.publishing import routes, server
    from dnrcli.publishing.service import open_service

    token = server.required_token(host)  # from DNR_TOKEN; only a loopback address may go without a token
    with (
        open_service(
            model,
            state,
            log=log,
            keep_days=keep_days,
            explore=explore,
            refresh=refresh,
            device=device,
            site=site,
            retrain=retrain,
            trim_log=trim_log,
            pictures=pictures,
            article_vectors=article_vectors,
        ) as service,
        server.listen(host, port) as listener,
    ):
        server.run(routes.create_app(service, token), listener)
