"""The copy of a user's own code that a run keeps in `code/`."""

from cloudseg.config.own_code import code_digests
from cloudseg.config.schema import Config
from cloudseg.runs.folder import RunFolder
from cloudseg.system.errors import CloudsegError
from cloudseg.system.files import replacing
from cloudseg.system.user_code import sources_of


def keep_code(run: RunFolder, config: Config) -> None:
    digests = code_digests(config)
    for path in digests:
        for name, source in sources_of(path).items():
            file = run.code_folder / name
            if not (file.is_file() and file.read_bytes() == source):
                with replacing(file) as copy:
                    copy.write(source)
    if digests:
        run.write_code_digests(digests)


def check_code_unchanged(run: RunFolder, config: Config) -> None:
    """Refuse to train a fold with other code than the run began with."""
    digests = code_digests(config)
    if edited := [path for path, digest in run.code_digests.items() if digests.get(path, digest) != digest]:
        raise CloudsegError(
            f"The code of {edited[0]} was edited while {run.path} was training. Put it back as it is in "
            f"{run.code_folder} to finish this run, or run the command again to start a new one."
        )
