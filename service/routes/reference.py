"""The API description as one page, with no script and nothing from another host."""

import json
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

from fastapi import APIRouter, FastAPI, Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment
from markupsafe import Markup

router = APIRouter(include_in_schema=False)
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
_LIMITS = {
    "minimum": "at least {}",
    "exclusiveMinimum": "over {}",
    "maximum": "at most {}",
    "exclusiveMaximum": "under {}",
    "maxLength": "up to {} characters",
    "maxItems": "up to {} items",
}


@router.get("/docs")
def get_reference(request: Request) -> HTMLResponse:
    return HTMLResponse(_page(request.app), headers={"Content-Security-Policy": _POLICY})


@cache
def _page(app: FastAPI) -> str:
    description, environment = app.openapi(), Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"type": _type, "prose": _prose, "json": json.dumps}
    groups: dict[str, list[dict[str, Any]]] = {}
    for path, methods in description["paths"].items():
        for method, call in methods.items():
            groups.setdefault(call.get("tags", ["other"])[0], []).append({"method": method, "path": path, **call})
    template = files(str(__package__).rpartition(".")[0]).joinpath("reference.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(groups=groups, **description)


def _type(schema: Mapping[str, Any]) -> Markup:
    """A JSON schema in words, with links to the types that it names."""
    if "$ref" in schema:
        return Markup('<a href="#type-{0}">{0}</a>').format(schema["$ref"].rpartition("/")[2])
    if "anyOf" in schema:
        return Markup(" or ").join(map(_type, schema["anyOf"]))
    if "enum" in schema:
        return Markup(" | ").join(Markup("<code>{}</code>").format(value) for value in schema["enum"])
    if "prefixItems" in schema:
        return Markup("[{}]").format(Markup(", ").join(map(_type, schema["prefixItems"])))
    if isinstance(values := schema.get("additionalProperties"), dict):
        return "map of " + _type(values)
    kind = "list of " + _type(schema["items"]) if "items" in schema else schema.get("format", schema.get("type", "any"))
    limits = [words.format(f"{schema[limit]:,.10g}") for limit, words in _LIMITS.items() if limit in schema]
    return Markup("{} ({})").format(kind, ", ".join(limits)) if limits else Markup("{}").format(kind)


def _prose(text: str) -> Markup:
    """Descriptions mark code with backticks."""
    parts = enumerate(text.split("`"))
    return Markup().join(Markup("<code>{}</code>").format(part) if odd % 2 else part for odd, part in parts)
