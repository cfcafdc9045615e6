"""`cloudseg pack`: write all that prediction needs into one folder."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from cloudseg.commands.flags import add_backend, add_blend


def add_flags(parser: ArgumentParser) -> None:
    add_blend(parser)
    add_backend(parser)
    parser.add_argument("--out", required=True, type=Path, metavar="FOLDER")
    parser.add_argument("--onnx", action="store_true", help="predict with ONNX Runtime, and without torch")
    parser.add_argument("--int8", action="store_true", help="as --onnx, with a CNN in 8 bits if it scores the same")
    parser.add_argument(
        "--images", nargs="+", default=[], metavar="PATH", help="compare ONNX with torch on these (default: the run's)"
    )
    parser.add_argument(
        "--wheels", nargs="*", metavar="PYTHON", help="add wheels for an offline notebook, for these versions of Python"
    )


def run(arguments: Namespace) -> None:
    from cloudseg.overrides.spelling import command_of
    from cloudseg.packs.packing import PackRequest, pack

    pack(PackRequest(**vars(arguments)), command_of)
