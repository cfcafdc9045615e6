"""The `pack.json` of version 1."""

from typing import Any

from cloudseg.runs.migrations.records import upgraded_reading
from cloudseg.runs.migrations.seen import traces_of_digests
from cloudseg.runs.migrations.settings import upgraded_settings


def upgraded_pack(content: dict[str, Any]) -> dict[str, Any]:
    return (
        {"legend": {}, "palette": {}, "categories": {}} | content | {"members": list(map(_member, content["members"]))}
    )


def _member(member: dict[str, Any]) -> dict[str, Any]:
    return (
        {"profile": {}, "look": None}
        | member
        | {
            "config": upgraded_settings(member["config"]),
            "reading": upgraded_reading(member["reading"]),
            "seen": lambda: traces_of_digests(member["trained_on"].split()) if "trained_on" in member else None,
            "graphs": [{"int8": None} | graph for graph in member["graphs"]],
        }
    )
