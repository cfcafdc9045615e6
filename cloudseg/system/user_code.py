"""The source code behind an import path, found without running it.

Code is the user's own unless it is installed as a library. A module's code includes the modules of the user's own
that it imports, so editing a helper counts as editing the model.
"""

import ast
import hashlib
import importlib.util
import inspect
import sys
import sysconfig
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

Sources = dict[str, bytes]
"""Each file's content, by its path below the folder that it is imported from."""

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


def search_working_folder() -> None:
    """Let imports find the working folder, as they do under `python train.py`."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    importlib.invalidate_caches()


def _is_library(spec: ModuleSpec) -> bool:
    place = Path(spec.origin or next(iter(spec.submodule_search_locations or ()), ""))
    installed = {"site-packages", "dist-packages"} & set(place.parts) or place.is_relative_to(_STANDARD_LIBRARY)
    return bool(installed) or spec.name == "cloudseg"


def _files_on_the_way(module: str) -> dict[str, Path]:
    """The user's files that importing `module` runs first: its packages' `__init__.py`, and its own."""
    top, *rest = module.split(".")
    spec = None
    with suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(top)
    found = {}
    name = top
    while spec and not _is_library(spec):
        if spec.origin and spec.origin.endswith(".py") and Path(spec.origin).is_file():
            found[f"{name}/__init__.py" if spec.submodule_search_locations else f"{name}.py"] = Path(spec.origin)
        if not (rest and spec.submodule_search_locations):
            break
        name = f"{name}/{rest[0]}"
        spec = PathFinder.find_spec(rest.pop(0), list(spec.submodule_search_locations))
    return found


@lru_cache(maxsize=256)
def _imported_by(name: str, source: bytes) -> tuple[str, ...]:
    """The modules that a file imports. One command asks this many times of the same text."""
    return tuple(_imports(name, source))


def _imports(name: str, source: bytes) -> Iterator[str]:
    with suppress(SyntaxError, ValueError):  # Importing it will say so.
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                package = name.split("/")[: -node.level] if node.level else []
                yield from (".".join(filter(None, [*package, node.module, alias.name])) for alias in node.names)


def files_of(path: str) -> dict[str, Path]:
    """The user's own files behind `module.Name`. There are none for a library's class, or for a missing one."""
    search_working_folder()
    found: dict[str, Path] = {}
    modules = [path.rpartition(".")[0]]
    while modules:
        for name, file in _files_on_the_way(modules.pop()).items():
            if name not in found:
                found[name] = file
                modules += _imported_by(name, file.read_bytes())
    return found


def sources_of(path: str) -> Sources:
    if path.startswith("__main__."):
        text = _definitions(path.removeprefix("__main__."))
        return {f"{path}.txt": text.encode()} if text else {}
    return {name: file.read_bytes() for name, file in files_of(path).items()}


def _definitions(name: str) -> str:
    """The text of a class in the running script or notebook, and of the classes and functions there that it names."""
    defined = vars(sys.modules["__main__"])
    texts: dict[str, str] = {}
    names = [name]
    while names:
        name = names.pop()
        if name not in texts and getattr(defined.get(name), "__module__", None) == "__main__":
            texts[name] = _text_of(defined[name])
            names += [node.id for node in ast.walk(ast.parse(texts[name])) if isinstance(node, ast.Name)]
            names += [base.__name__ for base in getattr(defined[name], "__bases__", ())]
    return "".join(texts.values())


def _text_of(definition: object) -> str:
    with suppress(OSError, TypeError):
        return textwrap.dedent(inspect.getsource(definition))  # type: ignore[arg-type]
    # A notebook remembers the text of functions, but not of classes.
    members = vars(definition).values() if isinstance(definition, type) else ()
    return "".join(map(_text_of, filter(inspect.isfunction, members)))


def code_digest(path: str) -> str | None:
    """A hash of the user's own code behind an import path, or None if there is none. Line endings do not count."""
    digest = hashlib.sha256()
    sources = sources_of(path)
    for name, source in sorted(sources.items()):
        digest.update(name.encode() + hashlib.sha256(source.replace(b"\r\n", b"\n")).digest())
    return digest.hexdigest()[:10] if sources else None


def module_name(file_name: str) -> str:
    return file_name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


@contextmanager
def importing_from(folder: Path) -> Iterator[None]:
    """Let the modules in `folder` take the place of any others of their names, and put those back afterwards.

    So two runs in one blend can each have their own `mine.py`.
    """
    tops = {entry.name.removesuffix(".py") for entry in folder.iterdir()}

    def take_out() -> dict[str, object]:
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in tops}

    others = take_out()
    wrote_bytecode = sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(folder.absolute()))
    try:
        yield
    finally:
        sys.path.remove(str(folder.absolute()))
        sys.dont_write_bytecode = wrote_bytecode
        take_out()
        sys.modules.update(others)  # type: ignore[arg-type]
