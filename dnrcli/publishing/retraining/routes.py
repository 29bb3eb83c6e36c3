from http import HTTPStatus

from fastapi import FastAPI, Request
from pydantic import Field
from starlette.exceptions import HTTPException

from dnrcli.publishing.bodies import Body
from dnrcli.publishing.body_reader import refuse_any_query
from dnrcli.publishing.field_types import OptionalId
from dnrcli.publishing.retraining.status import ModelStatus, model_status
from dnrcli.publishing.service import Service

_OTHER_VERSION = "That version is not the one that is served. GET /model gives it."
_NO_PREVIOUS_MODEL = "There is no previous model: the one that you named is served."


class RollbackQuery(Body):
    version: OptionalId = Field(default=None, description="Roll back only if this version is served.")


def add_routes(app: FastAPI, service: Service) -> None:
    @app.get("/model")
    async def model() -> ModelStatus:
        """The served model, its age, and what became of the latest retrainings."""
        return model_status(service)

    @app.post("/model/retrain", status_code=HTTPStatus.ACCEPTED)
    async def retrain(request: Request) -> ModelStatus:
        """Begin a retraining, unless one is running. It answers at once, and GET /model has the result later."""
        refuse_any_query(request)
        await service.retrainer.start()
        return model_status(service)

    @app.post("/model/rollback")
    async def rollback(request: Request) -> ModelStatus:
        """Serve the previous model again. It answers when this replica does."""
        query = RollbackQuery.model_validate(dict(request.query_params))
        if not await service.retrainer.roll_back(query.version):
            has_previous = service.retrainer.store.history.served is not None
            cause = _OTHER_VERSION if has_previous else _NO_PREVIOUS_MODEL
            raise HTTPException(HTTPStatus.CONFLICT, cause)
        if not service.retrainer.serves_the_chosen_model:
            message = "The rollback is stored, but not finished: see the service's output."
            raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, message)
        return model_status(service)
