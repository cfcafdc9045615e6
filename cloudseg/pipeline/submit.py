"""From trained runs to scores and a checked submission."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cloudseg import rle
from cloudseg.config import Config
from cloudseg.console import progress, say
from cloudseg.data import locate
from cloudseg.data.catalog import NO_RUNS, pack, unpack
from cloudseg.data.digests import digest_of
from cloudseg.data.sources import has_test_images
from cloudseg.data.submission_rows import SubmissionRows
from cloudseg.errors import CloudsegError, counted, some
from cloudseg.evaluation.blend import Blend
from cloudseg.evaluation.examples import draw_examples
from cloudseg.evaluation.predictions import Prediction
from cloudseg.evaluation.rule import Rule, Tally, fit
from cloudseg.evaluation.scores import Scores, show_summary
from cloudseg.evaluation.submission import check
from cloudseg.files import locked, remove_leftovers
from cloudseg.pipeline.plan import Plan, Stores
from cloudseg.resize import show_size
from cloudseg.runs import RESCORE, Run
from cloudseg.threads import few_cores, parallel_map
from cloudseg.training.hardware import Hardware, memory_advice
from cloudseg.training.predict import Predictor


def conclude(plan: Plan, stores: Stores) -> None:
    """Score a run's finished folds and write its submission, unless both are up to date."""
    run, config = plan.run, plan.config
    with locked(run.path / "run"):
        remove_leftovers(run.path)
        blend = Blend([run])
        if not run.scores_are_current:
            scores = Scores.of(run, blend.tally())
            scores.tally.save(run.tally_file)
            run.write_examples(draw_examples(blend, scores, plan.store))
            run.write_summary(scores.summary() | {"skipped": run.catalog.skipped})
        summary = run.summary or {}
        say(f"\n{plan.name + ': ' if plan.name else ''}{show_summary(summary)}")
        if not has_test_images(config.data):
            say("There are no test images, so there is no submission.")
            return
        test = stores(config, "test").catalog
        rows = _rows(run, config, stores)
        wanted = digest_of([test.digest, rows.header, rows.lines])
        if summary.get("submitted_for") == wanted and run.submission.exists():
            say(f"Submission: {run.submission}")
            return
        rule = fit(Tally.load(run.tally_file, f"Delete it. {RESCORE}"), config.rule.at_least_one)
        write_submission(blend, rule, [config], stores, run.submission)
        run.write_summary(summary | {"submitted_for": wanted})


def submit(drawing: Sequence[Path], deciding: Sequence[Path], out: Path, root: Path | None, cache: Path | None) -> None:
    """`cloudseg submit`: blend runs, fit the rule on the blend, and say what it scores before predicting."""
    blend = Blend([Run(path) for path in drawing], [Run(path) for path in deciding])
    configs = [_on_this_machine(run, root, cache) for run in blend.runs]
    if any(run.finished_folds != blend.folds for run in blend.runs):
        say(
            f"The runs' trained folds differ. All predict; the blend is scored on the shared ones: {some(blend.folds)}."
        )
    scores = Scores.of(blend.lead, blend.tally())
    if len(blend.runs) > 1:
        for run in blend.runs:
            own = Tally.load(run.tally_file, RESCORE) if run.scores_are_current else Blend([run]).tally()
            say(f"{Scores.on_folds(run, own, blend.folds).dice.mean():.4f}  {run.path}")
        say(f"The blend of these {len(blend.runs)} runs:")
    say(show_summary(scores.summary()))
    write_submission(blend, scores.final_rule, configs, Stores(), out)


def _on_this_machine(run: Run, root: Path | None, cache: Path | None) -> Config:
    """A run's configuration, less what was true only of the machine that trained it."""
    config = run.config
    data = config.data
    if root:
        # A name that was typed for the old root holds for the new one only if it is there too.
        def carried(name: str | None) -> str | None:
            return name if name and not Path(name).is_absolute() and (root / name).exists() else None

        names = {part: carried(getattr(data, part)) for part in ("images", "test_images", "sample")}
        data = replace(data, root=str(root), **names)  # type: ignore[arg-type]
    elif data.root and not Path(data.root).exists():
        raise CloudsegError(f"{run.path} was trained on {data.root}, which is not here. Give --data ROOT.")
    kept_cache = config.cache.dir if config.cache.folder.exists() else None
    return replace(
        config,
        data=data,
        cache=replace(config.cache, dir=str(cache) if cache else kept_cache),
        trainer=replace(config.trainer, accelerator="auto", precision="auto"),
    )


def _rows(run: Run, config: Config, stores: Stores) -> SubmissionRows:
    test, trained = stores(config, "test").catalog, run.catalog
    return SubmissionRows.of(locate.find(config.data, "sample"), config.data, test, trained.classes, trained.order)


def write_submission(blend: Blend, rule: Rule, configs: Sequence[Config], stores: Stores, out: Path) -> None:
    """All members predict image by image, in step, so only finished runs of pixels are ever held."""
    config, order = configs[0], blend.lead.catalog.order
    rows, tests = _rows(blend.lead, config, stores), [stores(each, "test") for each in configs]
    catalog, images = tests[0].catalog, rows.images
    if any(test.ids != catalog.ids for test in tests):
        raise CloudsegError("These runs were given different test images. Name one set with --data ROOT.")

    def decide(item: tuple[int, tuple[Prediction, ...]]) -> list[bytes]:
        masks = rule.masks(blend.evidence(item[1], catalog.entries[item[0]]))
        return [pack(rle.encode(mask, order)) for mask in masks]

    with memory_advice(config.trainer):
        streams = [
            Predictor.of(run, test.channels, Hardware.of(each.trainer)).over(test.subset(images))
            for run, each, test in zip(blend.runs, configs, tests)
        ]
        decided = parallel_map(decide, zip(images, zip(*streams)), few_cores())
        runs = dict(zip(images, progress(decided, len(images), "Predicting")))
    rows.write(out, lambda image, label: rle.to_text(unpack(runs[image][label])))

    size, checked = config.data.scoring_size, "there is no sample to check it against"
    if sample := locate.find(config.data, "sample"):
        check(out, sample, size, config.data)
        checked = f"checked against {sample.name}"
    filled = sum(image is not None and runs[image][label] != NO_RUNS for _, image, label in rows.lines)
    content = f"{counted(len(rows.lines), 'row')} at {show_size(size)} size, {filled:,} with a mask"
    say(f"Submission: {out} ({content}; {checked})")
