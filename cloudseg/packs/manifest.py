"""A pack's folder: `pack.json`, and the weights or graphs and any code that it names. See docs/predicting.md."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cloudseg.config.keys import settings
from cloudseg.config.schema import Config
from cloudseg.data.formats.reading import Reading
from cloudseg.data.profile import ImageProfile
from cloudseg.runs.names import MANIFEST
from cloudseg.runs.saved import FoldWeights, Graph, SavedMember, SavedModel
from cloudseg.scoring.rule import Rule
from cloudseg.system.digests import digest_of, file_digest
from cloudseg.system.files import read_json, reading, write_json

VERSION = 1
_CURE = "Copy the pack again, or make it anew with `cloudseg pack`."


def _without_paths(config: Config) -> dict[str, Any]:
    """The settings, less the places on the machine that trained them."""
    values = config.to_dict()
    for name, setting in settings(config).items():
        if setting.path:
            section, _, key = name.rpartition(".")
            del (values[section] if section else values)[key]
    return values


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
            "trained_on": " ".join(member.trained_on or ()),
        }
        for member in model.members
    ]
    content: dict[str, Any] = {
        "classes": model.classes,
        "order": model.order,
        "rule": model.rule.to_dict(model.classes),
    }
    content |= {"by_objects": model.by_objects, "legend": model.legend, "members": members, "hashes": hashes}
    write_json(folder / MANIFEST, VERSION, content | {"checksum": digest_of(json.loads(json.dumps(content)))})


def read_pack(folder: Path) -> SavedModel:
    content = read_json(folder / MANIFEST, VERSION, _CURE)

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
                        graph.get("int8") and checked(graph["int8"]),
                    )
                    for graph in each["graphs"]
                ],
                code_folder=inside(each["code"]),
                code_digests=each["code_hashes"],
                mask_weight=each["mask_weight"],
                presence_weight=each["presence_weight"],
                profile=ImageProfile.from_dict(each.get("profile", {})),
                trained_on=each["trained_on"].split() if "trained_on" in each else None,
            )
            for each in content["members"]
        ]
        rule = Rule.from_dict(content["rule"])
        legend = content.get("legend", {})
        return SavedModel(content["classes"], members, rule, content["order"], content["by_objects"], legend)
