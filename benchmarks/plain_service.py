"""The scoring service that one would write first, and a route that does nothing, to measure against."""

import numpy as np
from fastapi import FastAPI, Request, Response
from pydantic import BaseModel
from scipy import stats
from sklearn.covariance import EmpiricalCovariance

app = FastAPI()
model = EmpiricalCovariance().fit(np.random.default_rng(0).normal(size=(1000, 10)))


class Rows(BaseModel):
    data: list[list[float]]


class Scores(BaseModel):
    distance: list[float]
    p_value: list[float]
    is_outlier: list[bool]


@app.post("/empty")
async def empty(request: Request) -> Response:
    await request.body()
    return Response()


@app.post("/score")
def score(rows: Rows) -> Scores:
    squares = model.mahalanobis(np.array(rows.data))
    tails = stats.chi2.sf(squares, 10)
    return Scores(distance=np.sqrt(squares).tolist(), p_value=tails.tolist(), is_outlier=(tails < 0.025).tolist())


@app.get("/readyz")
def ready() -> None:
    pass
