"""Reads the settings from MAHAL_* environment variables. docs/deployment.md describes them."""

import os
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, PositiveInt, SecretStr, ValidationError, model_validator

from mahal.errors import InvalidOptionError

MIB = 2**20


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    database: SecretStr = SecretStr("sqlite:///mahal.db")
    api_key: SecretStr | None = None
    score_key: SecretStr | None = None
    metrics_key: SecretStr | None = None
    auth: Literal["on", "host", "off"] = "on"
    max_body_bytes: PositiveInt = 256 * MIB
    max_cells: PositiveInt = 100_000_000
    max_buffered_bytes: PositiveInt = 1024 * MIB
    max_job_bytes: PositiveInt = 8192 * MIB
    max_heavy_jobs: PositiveInt = 2
    max_waiting_jobs: PositiveInt = 64
    model_cache_bytes: PositiveInt = 256 * MIB
    max_streams: PositiveInt = 10_000
    max_streams_per_model: PositiveInt = 1_000
    max_stream_bytes: PositiveInt = 4 * MIB
    # A week, so that a line that stands still over a long weekend keeps its streams.
    stream_expiry_seconds: PositiveInt = 7 * 24 * 3600
    cluster_sample_rows: PositiveInt = 200_000
    log_requests: bool = True

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.score_key and (not self.api_key or self.api_key == self.score_key):
            raise ValueError("MAHAL_SCORE_KEY needs a different MAHAL_API_KEY beside it. Set both")
        if self.api_key and self.auth == "off":
            raise ValueError("MAHAL_AUTH=off would ignore MAHAL_API_KEY. Unset one of them")
        return self

    @classmethod
    def from_environment(cls) -> Self:
        """Read the settings, or raise an error that names the variable at fault."""
        # pydantic-settings would do the same, but its import takes a twentieth of a command's time.
        given = {name.lower(): value for name, value in os.environ.items() if value}
        fields = {name: given[f"mahal_{name}"] for name in cls.model_fields if f"mahal_{name}" in given}
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            # pydantic's own message would show the values, and some are keys.
            first = error.errors()[0]
            subject = "".join(f"MAHAL_{name}: ".upper() for name in first["loc"])
            raise InvalidOptionError(f"{subject}{first['msg'].removeprefix('Value error, ')}.") from None
