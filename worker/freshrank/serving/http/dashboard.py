"""The page at /, and what only it asks for."""

from importlib.resources import files

from fastapi import FastAPI, Response
from fastapi.responses import HTMLResponse

from freshrank.serving.http.api import json_response
from freshrank.serving.recommender import Recommender
from freshrank.store import shards
from freshrank.store.pulse import read_pulse

SAMPLE_USERS = 8


def add_dashboard(app: FastAPI, recommender: Recommender) -> None:
    store = recommender.store

    @app.get("/", include_in_schema=False)
    def page() -> Response:
        return HTMLResponse(files(__package__).joinpath("dashboard.html").read_bytes())

    @app.get("/dashboard/pulse", include_in_schema=False)
    def pulse() -> Response:
        with store.reaching():
            return json_response(read_pulse(store))

    @app.get("/dashboard/users", include_in_schema=False)
    def users() -> Response:
        with store.reaching():
            return json_response(shards.sample_users(store, SAMPLE_USERS))
