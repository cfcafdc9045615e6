"""What an ONNX graph says about itself, and the program in its pack that goes by that alone."""

import json
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from cloudseg.geometry.flips import FLIPS
from cloudseg.geometry.resize import METHODS
from cloudseg.inference.scale import usual_sides
from cloudseg.runs.saved import Graph, SavedMember, SavedModel

VERSION = 1
_PROGRAMS = Environment(loader=PackageLoader("cloudseg.packs"), undefined=StrictUndefined, trim_blocks=True)


def _input_of(member: SavedMember, graph: Graph, shape: list[int | None]) -> dict[str, Any]:
    config, reading = member.config, member.reading
    tier, has_tiles = config.tier, config.tiles.mode != "none"
    known = member.profile.spacing
    # The program is not told a new image's spacing, so it takes that of the training images.
    scale = [each / tier.spacing for each in known] if tier.spacing and known else [tier.scale or 1] * 2
    return {
        "name": "images",
        "type": "uint8",
        "shape": shape,
        "images": str(reading),
        "bands": reading.bands,
        "window": "each image's own" if reading.own_window else reading.window,
        "window_for_uint8": reading.windows_8_bits,
        "upright": reading.upright,
        "types": sorted({kind.dtype for kind in member.profile.kinds}),
        "sides": None if reading.by_window or config.data.scoring_size else usual_sides(member.profile.sizes),
        "spacing": known,
        "size": tier.size,
        "scale": None if tier.size else scale,
        "downsample": tier.downsample,
        "tile": config.tiles.window if has_tiles else None,
        "step": [config.tiles.step or max(side // 2, 1) for side in config.tiles.window] if has_tiles else None,
        "flips": [{"axes": FLIPS[flip % len(FLIPS)], "transpose": flip >= len(FLIPS)} for flip in graph.flips],
    }


def _rule_of(model: SavedModel, member: SavedMember) -> dict[str, Any]:
    rule, scoring_size = member.config.rule, model.config.data.scoring_size
    return (
        {"task": "multilabel"}
        | model.rule.to_dict(model.classes)
        | {
            "skip_black": model.config.rule.skip_black,
            "presence": {"source": rule.gate, "peak_share": rule.peak_share, "size": scoring_size},
        }
    )


def describe(model: SavedModel, member: SavedMember, graph: Graph) -> None:
    """Write the classes, the input and the rule into a graph's metadata, each as JSON."""
    import onnx

    for file in filter(None, (graph.file, graph.int8)):
        content = onnx.load(file)
        shape = [each.dim_value or None for each in content.graph.input[0].type.tensor_type.shape.dim]
        facts = {
            "format_version": VERSION,
            "classes": model.classes,
            "input": _input_of(member, graph, shape),
            "rule": _rule_of(model, member),
            "weights": {"folds": graph.folds, "masks": member.mask_weight, "presence": member.presence_weight},
        }
        onnx.helper.set_model_props(content, {name: json.dumps(value) for name, value in facts.items()})
        onnx.save(content, file)


def input_shape(file: Path) -> list[int | None]:
    """That of a graph which has been described. A free length is None."""
    import onnx

    return list(json.loads({each.key: each.value for each in onnx.load(file).metadata_props}["input"])["shape"])


def beyond_the_program(model: SavedModel) -> str | None:
    """What the model needs that a short program cannot do, if anything."""
    for member in model.members:
        reading, first = member.reading, model.members[0].reading
        needs = {
            reading.kind.case_files().beyond_a_program: True,
            "stacking each frame with its neighbours": member.config.data.frames > 1,
            "your own downsample method": member.config.downsample not in METHODS,
            "finding each image's own range of values": reading.own_window,
            "reading each image in several ways": (reading.choices | {"by_window": 0})
            != (first.choices | {"by_window": 0}),
        }
        if found := next((need for need, holds in needs.items() if need and holds), None):
            return found
    return None


def program_for(model: SavedModel, in_int8: bool = False) -> str:
    """It has only those steps that this model needs. With `in_int8`, it runs any graphs that are in that."""
    rule, reading = model.rule, model.members[0].reading
    task, decoding = rule.family.name, model.target.task.decoding_file
    has_gates = bool(rule.gates.any() or rule.at_least_one) and not reading.by_window
    return _PROGRAMS.get_template("program.py.jinja").render(
        task=task,
        in_int8=in_int8,
        decoding=decoding and decoding.read_text("utf-8").partition("import numpy as np\n")[2],
        cut=getattr(rule.family, "cut", None),
        from_arrays=bool(reading.bands or reading.band_files or reading.channel_files) or reading.channels != 3,
        has_window=bool(reading.window),
        reading=reading,
        methods={member.config.downsample for member in model.members},
        has_tiles=any(member.config.tiles.mode != "none" for member in model.members),
        has_gates=has_gates,
        needs_presence=has_gates or task == "relative",
        has_min_areas=bool(rule.min_areas.any()) and not reading.by_window,
        at_least_one=rule.at_least_one,
        skip_black=model.config.rule.skip_black,
    )
