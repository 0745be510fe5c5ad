"""Defines the routes that give versions names."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path, Request, Response
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from app.api.dispatch.binding import Conditions, Name, Shared
from app.api.http.replies import json_reply
from mahal.errors import InvalidOptionError
from mahal.options import ALIAS_PATTERN, VersionOrAlias

LONGEST_BODY = 1000

router = APIRouter(prefix="/api/v1/models")
AliasName = Annotated[str, Path(pattern=ALIAS_PATTERN, openapi_examples={"live": {"value": "live"}})]


class AliasTarget(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    version: VersionOrAlias = Field(description="A version's number, or another alias, whose version is taken.")


class Alias(BaseModel):
    alias: str
    version: int


class AliasList(BaseModel):
    items: list[Alias]


async def _target(request: Request) -> AliasTarget:
    """Read the body as JSON whatever its media type, as `curl -d` calls its JSON a form."""
    body = b""
    async for piece in request.stream():
        body += piece
        if len(body) > LONGEST_BODY:
            break
    try:
        return AliasTarget.model_validate_json(body)
    except ValidationError:
        raise InvalidOptionError(
            'The body must name a version or an alias, as in {"version": 1}. Correct it.'
        ) from None


_BODY = {
    "required": True,
    "content": {"application/json": {"schema": AliasTarget.model_json_schema(), "example": {"version": 1}}},
}


@router.put("/{name}/aliases/{alias}", response_model=Alias, openapi_extra={"requestBody": _BODY})
def put_alias(
    name: Name,
    alias: AliasName,
    target: Annotated[AliasTarget, Depends(_target)],
    expected: Conditions,
    runtime: Shared,
) -> Response:
    """Point an alias such as `live` at a version: a promotion, or a rollback. `version=live` then means that one."""
    return _reply(alias, runtime.registry.move_alias(name, alias, target.version, expected=expected))


@router.get("/{name}/aliases", response_model=AliasList)
def list_aliases(name: Name, runtime: Shared) -> AliasList:
    """List the model's aliases, by name."""
    return AliasList(items=[Alias(alias=alias, version=at) for alias, at in runtime.registry.aliases(name).items()])


@router.get("/{name}/aliases/{alias}", response_model=Alias)
async def get_alias(name: Name, alias: AliasName, runtime: Shared) -> Response:
    """The version that an alias points at, which is also its ETag."""
    return _reply(alias, (await runtime.find(name, alias)).version)


@router.delete("/{name}/aliases/{alias}", status_code=204)
def delete_alias(name: Name, alias: AliasName, expected: Conditions, runtime: Shared) -> None:
    """Delete an alias. Its version stays."""
    runtime.registry.delete_alias(name, alias, expected=expected)


def _reply(alias: str, version: int) -> Response:
    response = json_reply({"alias": alias, "version": version})
    response.headers["etag"] = f'"{version}"'
    return response
