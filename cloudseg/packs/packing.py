"""Writing a pack: a folder with all that prediction needs, and nothing else."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cloudseg.blending.choice import resolve
from cloudseg.blending.printing import show_choice
from cloudseg.config.schema import Config
from cloudseg.inference.from_saved import code_of, segmenter_of
from cloudseg.inference.segmenter import Segmenter
from cloudseg.packs.manifest import read_pack, write_manifest
from cloudseg.packs.model_card import model_card, show_times
from cloudseg.packs.onnx_check import check_agreement, real_images, seconds_for_an_image, stands_int8
from cloudseg.packs.onnx_description import beyond_the_program, describe, program_for
from cloudseg.packs.quantising import check_can_be_judged, with_int8, without_int8
from cloudseg.packs.wheels import add_wheels
from cloudseg.runs.names import is_pack
from cloudseg.runs.run import Run
from cloudseg.runs.saved import FoldWeights, SavedMember, SavedModel
from cloudseg.system.console import byte_size, say
from cloudseg.system.errors import CloudsegError
from cloudseg.system.files import building, locked, write_text
from cloudseg.system.plugins import is_import_path
from cloudseg.system.user_code import code_digest, sources_of


@dataclass(frozen=True)
class PackRequest:
    """The arguments of `cloudseg pack`."""

    runs: Sequence[Path]
    out: Path
    presence: Sequence[Path] = ()
    fit_weights: bool = False
    onnx: bool = False
    images: Sequence[str] = ()
    wheels: Sequence[str] | None = None
    """The versions of Python to add wheels for."""
    trust_code: bool = False
    backend: str | None = None
    int8: bool = False


def pack(request: PackRequest, command_of: Callable[[Run], str]) -> None:
    """`command_of` gives the command that trains a run, for the model card."""
    out, request = request.out.absolute(), replace(request, onnx=request.onnx or request.int8)
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise CloudsegError(f"{request.out} exists and is not empty. Name a new folder with --out, or delete it.")
    if packs := [path for path in request.runs if is_pack(path)]:
        raise CloudsegError(f"{packs[0]} is a pack already. Name the runs that it was made from.")
    choice = resolve(request.runs, request.presence, request.fit_weights, request.trust_code)
    for run in choice.runs if request.int8 else ():
        check_can_be_judged(run)
    if len(choice.runs) > 1:
        show_choice(choice)
    model = choice.model.on_any_machine().as_asked(request.backend, any_values=True)
    in_torch = segmenter_of(model.on_any_machine("fp32").on_backend("torch"), "cpu", request.trust_code)
    with locked(out), building(out) as folder:
        members = [
            _packed(choice.runs[number], member, in_torch, number, folder, request)
            for number, member in enumerate(model.members)
        ]
        seconds = None
        if request.onnx:
            members, seconds = _checked(replace(model, members=members), choice.runs, in_torch, folder, request)
        write_manifest(folder, replace(model, members=members))
        weights = _size_of(folder)
        if request.wheels is not None:
            add_wheels(
                folder / "wheels",
                request.wheels,
                request.onnx or any(each.config.backbone.stored for each in members),
                model.kind.requirements,
            )
        if request.onnx and not beyond_the_program(model):
            write_text(folder / "predict.py", program_for(model, request.int8))
        write_text(
            folder / "README.md", model_card(choice, replace(model, members=members), command_of, weights, seconds)
        )
        size = _size_of(folder)
        if out.exists():
            out.rmdir()
    out.with_name(f".{out.name}.lock").unlink(missing_ok=True)
    code = (
        " It holds your own code, so loading it needs --trust-code."
        if any(each.code_digests for each in members)
        else ""
    )
    say(f"Pack: {request.out} ({byte_size(size)}, for {'ONNX Runtime' if request.onnx else 'torch'}).{code}")


def _size_of(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def _checked(
    model: SavedModel, runs: Sequence[Run], in_torch: Segmenter, folder: Path, request: PackRequest
) -> tuple[list[SavedMember], dict[str, float]]:
    """Hold the graphs against torch, and settle which have one in int8. Also gives the seconds of an image in each."""

    def running(members: list[SavedMember], backend: str) -> Segmenter:
        write_manifest(folder, replace(model, members=members))
        return segmenter_of(read_pack(folder).as_asked(backend, any_values=True), "cpu", trust_code=True)

    def has_int8(members: list[SavedMember]) -> bool:
        return any(graph.int8 for member in members for graph in member.graphs)

    members, images = model.members, real_images(runs[0], request.images, in_torch)
    check_agreement(in_torch, in_onnx := running(members, "onnx"), images)
    if has_int8(members) and not stands_int8(in_torch, running(members, "int8"), images):
        members = list(map(without_int8, members))
    if request.int8:
        members = [
            each if each.config.backbone.stored else with_int8(run, each, request.trust_code)
            for run, each in zip(runs, members)
        ]
    for member in members:
        for graph in member.graphs:
            describe(model, member, graph)
    ways = {"fp32": in_onnx} | ({"int8": running(members, "int8")} if has_int8(members) else {})
    seconds = {name: seconds_for_an_image(each, images) for name, each in ways.items()}
    say(f"On this CPU, one {model.kind.case_files().noun} takes {show_times(seconds)}")
    return members, seconds


def _packed(
    run: Run, member: SavedMember, in_torch: Segmenter, number: int, pack: Path, request: PackRequest
) -> SavedMember:
    """Copy or convert one member's files into the pack, and give it as it lies there."""
    folder = pack / f"model-{number}"
    folder.mkdir()
    config = member.config
    intake = in_torch.intakes[number]
    weights = []
    graphs = []
    with code_of(member, request.trust_code):
        if request.onnx:
            from cloudseg.packs.onnx_export import export

            say(f"Writing {run.path.name} as ONNX")
            any_size = config.tiles.mode == "none" and (not intake.tier.size or config.slices.axes != [0])
            size = run.catalog.entries[0].case_size_at(intake.tier)[-2:]
            size = size if config.tiles.mode == "none" else config.tiles.window
            graphs = export(member, run.catalog.target, size, any_size, folder)
        else:
            weights = [_copied(each, folder) for each in member.weights]
        digests = _copy_code(config, not request.onnx, folder / "code")
    return replace(
        member,
        reading=intake.reading,
        weights=weights,
        graphs=graphs,
        code_folder=folder / "code",
        code_digests=digests,
    )


def _copied(weights: FoldWeights, folder: Path) -> FoldWeights:
    trained = shutil.copyfile(weights.trained, folder / f"{weights.trained.parent.name}.safetensors")
    return FoldWeights(trained, weights.stored and shutil.copyfile(weights.stored, folder / weights.stored.name))


def _copy_code(config: Config, with_model: bool, folder: Path) -> dict[str, str]:
    """Copy the user's own code that prediction runs, and give its hashes."""
    digests = {}
    for path in filter(is_import_path, [config.downsample, config.model.arch] if with_model else [config.downsample]):
        for name, source in sources_of(path).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(source)
        if digest := code_digest(path):
            digests[path] = digest
    return digests
