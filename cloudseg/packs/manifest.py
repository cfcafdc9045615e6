"""A pack's folder: `pack.json`, and the weights or graphs and any code that it names. See docs/predicting.md."""

import json
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from cloudseg.config.keys import settings
from cloudseg.config.schema import Config
from cloudseg.data.formats.reading import Reading
from cloudseg.data.groups.traces import Traces
from cloudseg.data.inspection.profile import ImageProfile
from cloudseg.runs.migrations.packs import upgraded_pack
from cloudseg.runs.names import MANIFEST
from cloudseg.runs.saved import FoldWeights, Graph, SavedMember, SavedModel
from cloudseg.scoring.look import Look
from cloudseg.scoring.rule import Rule
from cloudseg.system.digests import digest_of, file_digest
from cloudseg.system.files import read_versioned, reading, write_json

VERSION = 2
_CURE = "Copy the pack again, or make it anew with `cloudseg pack`."


_OF_THE_LABELS = ("legend", "palette", "categories")


def _without_paths(config: Config) -> dict[str, Any]:
    """The settings, less the places on the machine that trained them."""
    values = config.to_dict()
    for name, setting in settings(config).items():
        if setting.path:
            section, _, key = name.rpartition(".")
            del (values[section] if section else values)[key]
    return values


def _write_seen(member: SavedMember) -> Path:
    """Record what a member has learned from, beside its weights."""
    seen, path = member.seen(), member.code_folder.with_name("seen.npz")
    assert seen is not None
    seen.for_a_pack().save(path)
    return path


def write_manifest(folder: Path, model: SavedModel) -> None:
    """Describe a model whose files already lie in `folder`."""
    hashes = {}

    def named(file: Path | None) -> str | None:
        name = file.relative_to(folder).as_posix() if file else None
        if file and file.is_file():
            hashes[name] = file_digest(file)
        return name

    members = [
        {
            "config": _without_paths(member.config),
            "reading": asdict(member.reading),
            "weights": [{"trained": named(each.trained), "stored": named(each.stored)} for each in member.weights],
            "graphs": [
                {"file": named(each.file), "folds": each.folds, "flips": each.flips, "int8": named(each.int8)}
                for each in member.graphs
            ],
            "code": named(member.code_folder),
            "code_hashes": member.code_digests,
            "mask_weight": member.mask_weight,
            "presence_weight": member.presence_weight,
            "profile": member.profile.to_dict(),
            "look": member.look(),
            "seen": named(_write_seen(member)),
        }
        for member in model.members
    ]
    content: dict[str, Any] = {
        "classes": model.classes,
        "order": model.order,
        "rule": model.rule.to_dict(model.classes),
    }
    content |= {"by_objects": model.by_objects, "members": members, "hashes": hashes}
    content |= {name: getattr(model, name) for name in _OF_THE_LABELS}
    write_json(folder / MANIFEST, VERSION, content | {"checksum": digest_of(json.loads(json.dumps(content)))})


def read_pack(folder: Path) -> SavedModel:
    version, content = read_versioned(folder / MANIFEST, VERSION, _CURE)

    def inside(name: str) -> Path:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise ValueError(f"it names {name}, which is outside the pack")
        return folder / name

    def checked(name: str) -> Path:
        with reading(inside(name), _CURE):
            if file_digest(inside(name)) != content["hashes"][name]:
                raise ValueError("its hash is wrong")
        return inside(name)

    with reading(folder / MANIFEST, _CURE):
        if (checksum := content.pop("checksum", None)) and checksum != digest_of(content):  # Earlier packs have none.
            raise ValueError("its checksum is wrong")
        content = upgraded_pack(content) if version == 1 else content
        members = [
            SavedMember(
                path=folder,
                config=Config.from_dict(each["config"]),
                reading=Reading.from_dict(each["reading"]),
                weights=[
                    FoldWeights(checked(fold["trained"]), fold["stored"] and checked(fold["stored"]))
                    for fold in each["weights"]
                ],
                graphs=[
                    Graph(
                        checked(graph["file"]),
                        graph["folds"],
                        graph["flips"],
                        graph["int8"] and checked(graph["int8"]),
                    )
                    for graph in each["graphs"]
                ],
                code_folder=inside(each["code"]),
                code_digests=each["code_hashes"],
                mask_weight=each["mask_weight"],
                presence_weight=each["presence_weight"],
                look=partial(Look, *each["look"]) if each["look"] else lambda: None,
                profile=ImageProfile.from_dict(each["profile"]),
                seen=partial(Traces.load, checked(each["seen"]), _CURE) if version > 1 else each["seen"],
            )
            for each in content["members"]
        ]
        rule = Rule.from_dict(content["rule"])
        return SavedModel(
            content["classes"],
            members,
            rule,
            content["order"],
            content["by_objects"],
            *(content[name] for name in _OF_THE_LABELS),
        )
