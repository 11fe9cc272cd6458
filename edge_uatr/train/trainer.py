"""Makes a model file from a data set, by splitting, fitting, exporting, calibrating and scoring."""

import hashlib
import itertools
import logging
from collections import Counter
from collections.abc import Callable, Sequence
from copy import replace
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch

from edge_uatr import __version__
from edge_uatr.common.errors import UatrError
from edge_uatr.common.files import keep_copy, write_atomically
from edge_uatr.core import Floats, Samples, frontend
from edge_uatr.core.manifest import (
    BACKGROUND,
    FORMAT_VERSION,
    VESSEL,
    FrontEndSettings,
    Manifest,
    Provenance,
    SplitEntry,
)
from edge_uatr.core.waters import outline
from edge_uatr.data import dataset, split
from edge_uatr.data.answers import Answers
from edge_uatr.data.dataset import Recording
from edge_uatr.evaluation.compare import is_right
from edge_uatr.evaluation.scores import TrainingSet
from edge_uatr.model import modelfile
from edge_uatr.model.modelfile import Model
from edge_uatr.train.augment.audio_cache import AudioCache
from edge_uatr.train.augment.composer import Composer
from edge_uatr.train.augment.teachers import Teachers
from edge_uatr.train.choices import choose_labels, choose_min_sample_rate, refuse_misspelled_labels
from edge_uatr.train.equalise import Equalised, equalise, ship_spectrum_db
from edge_uatr.train.examples import Examples, Scenes, Windows
from edge_uatr.train.export import export
from edge_uatr.train.finishing import Exported, finish
from edge_uatr.train.fit import Fit
from edge_uatr.train.nets import weights
from edge_uatr.train.nets.net import Net
from edge_uatr.train.recipes import RECIPES, Recipe, for_fine_tuning
from edge_uatr.train.waters import fit_waters

Report = Callable[[str, float, dict[str, float]], None]
"""A function that takes a stage's name, the share of the stage that is done, and the last epoch's figures."""

QUANTIZATION_EXAMPLES = 256
"""Quantization measures the ranges of the activations on about this many training examples."""
OUTLINE_WINDOWS = 20
"""The known waters are fitted on at most this many windows of each recording."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """What the user asked for. `None` leaves a choice to the recipe, or to the parent model."""

    data: Sequence[Path]
    out: Path
    architecture: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    recipe: str = "default"
    teachers: Sequence[str] = ()
    parent: str | None = None
    continued: str | None = None
    """A model whose weights the last stage starts from. The folds never do, because it may have heard their audio."""
    epochs: int | None = None
    folds: int | None = None
    fold_epochs: int | None = None
    split_by: split.SplitBy | None = None
    seed: int = 0
    channel: int = 1

    @property
    def run_folder(self) -> Path:
        return self.out.with_suffix(".run")


class Fitted(NamedTuple):
    """A trained network, and its quantized form."""

    net: Net
    exported: Exported


class Trainer:
    """Runs one `Job`. The constructor reads the data, and raises `UatrError` for any mistake in the job."""

    def __init__(self, job: Job, report: Report) -> None:
        self._job, self._report = job, report
        self.parent = modelfile.load(job.parent) if job.parent else None
        self._parent_net = None
        self._architecture, self._options = job.architecture or "shufflefac", job.options
        if self.parent and job.parent:
            self._parent_net = weights.load(self.parent, modelfile.locate(job.parent))
            if job.out.exists() and job.out.samefile(modelfile.locate(job.parent)):
                raise UatrError("--out would overwrite the model that --from names. Choose another name.")
            inherited = self.parent.manifest.provenance
            if job.options or job.architecture not in (None, inherited.architecture):
                raise UatrError(f"--from keeps the network of {job.parent}. Leave out --arch and its options.")
            self._architecture, self._options = str(inherited.architecture), inherited.options
        self._recipe = RECIPES[self._architecture, job.recipe]
        if self.parent:
            self._recipe = for_fine_tuning(self._recipe, self.parent.manifest.front_end)
        if job.teachers and not self._recipe.scene_uses:
            raise UatrError("the papers' recipes have no teachers. Leave out --teacher or --recipe.")
        teachers = [modelfile.load(teacher) for teacher in job.teachers]

        listed = {data: dataset.listed(data, job.channel) for data in job.data}
        for data, unread in listed.items():
            refuse_misspelled_labels(unread, self.parent.manifest if self.parent else None, data)
        recordings = dataset.measured(listed)
        job.run_folder.mkdir(parents=True, exist_ok=True)
        front_end = self._recipe.front_end
        self._cache = AudioCache(job.run_folder, front_end.sample_rate)
        self._recordings = list(self._cache.add_usable(recordings, front_end.window_samples))
        self._labels = choose_labels(self._recordings, self.parent.manifest if self.parent else None)
        self._min_sample_rate = choose_min_sample_rate(self._recordings, self._recipe)
        self._types = [label for label in self._labels if label != BACKGROUND]
        self._teachers = Teachers(teachers, self._types)
        self._continued = self._model_to_continue(job.continued) if job.continued else None
        for label, count in sorted(Counter(r.label for r in self._recordings).items()):
            minutes = sum(r.duration_s for r in self._recordings if r.label == label) / 60
            log.info("%-12s %4d recordings %7.1f minutes", label, count, minutes)

    def run(self) -> tuple[Model, list[Answers]]:
        """Write the model. Return it with its answers for the left-out recordings, to which nothing was fitted."""
        job, by = self._job, self._job.split_by or self._recipe.split_by
        epochs = job.epochs or self._recipe.epochs
        folds = []
        if job.folds:
            splits = split.folds(self._recordings, job.folds, by, job.seed)
            fold_epochs = job.fold_epochs or max(1, epochs // job.folds)
            folds = [self._fit(f"fold-{i}", each, fold_epochs) for i, each in enumerate(splits, 1)]
            everything = [r if r.part == "test" else replace(r, part="train") for r in splits[0]]
            final = self._fit("final", everything, epochs, self._continued or folds[-1])
        else:
            final = self._fit("final", split.split(self._recordings, self._recipe.shares, by, job.seed), epochs)
        if self._parents_weights_are_as_good(folds or [final]):
            log.info("The weights of %s are as good on the left-out recordings, so they are kept.", job.parent)
            final, *folds = map(self._with_parents_weights, (final, *folds))

        parent = self.parent.manifest if self.parent else None
        content, fold_contents, left_out = finish(final.exported, [fold.exported for fold in folds], parent)
        for number, fold_content in enumerate(fold_contents, 1):
            write_atomically(job.run_folder / f"fold-{number}.onnx", fold_content)
        model = modelfile.parse(content, str(job.out))
        if backup := keep_copy(job.out, unless=content):
            keep_copy(job.out.with_suffix(".safetensors"), unless=b"")
            log.info("The earlier %s is kept as %s, and its weights likewise.", job.out, backup)
        weights.save(final.net, model, job.out)
        write_atomically(job.out, content)
        return model, left_out

    def _parents_weights_are_as_good(self, candidates: list[Fitted]) -> bool:
        """Whether the parent's weights are right on at least as many left-out recordings as the new weights.

        A tie goes to the parent, which has met more of the sea than any one site holds.
        """
        if not self.parent or self.parent.manifest.labels != self._labels:
            return False
        known, lead, count = TrainingSet(self.parent.manifest), 0, 0
        for fitted in candidates:
            unheard = [r for r in fitted.exported.part("validation") if r not in known]
            old, new = (each.exported.listen(unheard) for each in (self._with_parents_weights(fitted), fitted))
            lead += sum(map(is_right, old)) - sum(map(is_right, new))
            count += len(unheard)
        return count > 0 and lead >= 0

    def _with_parents_weights(self, fitted: Fitted) -> Fitted:
        """Replace the fitted network by the parent's, keeping the equaliser and the waters that were fitted to the
        site.
        """
        assert self._job.parent and self._parent_net
        manifest = fitted.exported.manifest
        manifest = replace(manifest, provenance=replace(manifest.provenance, epochs=0))
        graph = onnx.load(modelfile.locate(self._job.parent))
        return Fitted(self._parent_net, Exported(graph, manifest, fitted.exported.recordings))

    def _model_to_continue(self, name: str) -> Fitted:
        """Load a model whose training can go on with this job's network, labels and front end."""
        model, path = modelfile.load(name), modelfile.locate(name)
        manifest, made = model.manifest, model.manifest.provenance
        own = self._architecture, self._options, self._labels, self._recipe.front_end
        if (made.architecture, made.options, manifest.labels, manifest.front_end) != own:
            raise UatrError(f"{name} has another network, recipe or labels than this training. Use --from instead.")
        learned = TrainingSet(manifest)
        if heard := next((r for r in self._recordings if r.part == "test" and r in learned), None):
            raise UatrError(f"{name} was trained on {heard.name}, which is in the test split. Leave out --continue.")
        self._continued_id = model.id
        return Fitted(weights.load(model, path), Exported(onnx.load(path), manifest, []))

    def _fit(self, stage: str, recordings: list[Recording], epochs: int, after: Fitted | None = None) -> Fitted:
        training = [r for r in recordings if r.part == "train"]
        equalised = equalise(self.parent, training, self._excerpts) if self.parent else None
        front_end = equalised.parent.manifest.front_end if equalised else self._recipe.front_end
        job, recipe = self._job, replace(self._recipe, epochs=epochs, front_end=front_end)
        if unlearned := {r.label for r in recordings} - {r.label for r in training} - {VESSEL}:
            raise UatrError(f'no recording of "{unlearned.pop()}" is in the training split. Move one there.')
        torch.manual_seed(job.seed)
        net = weights.build(self._architecture, len(self._labels), self._options, recipe.dropout)
        if after:
            net.load_state_dict(after.net.state_dict())
        elif self.parent and self._parent_net:
            weights.inherit(net, self._labels, self._parent_net, self.parent.manifest.labels)

        manifest = self._manifest(net, recordings, recipe)
        if after and after is self._continued:
            learned = (entry for entry in after.exported.manifest.provenance.split if entry.part == "train")
            entries = list(dict.fromkeys([*manifest.provenance.split, *learned]))
            provenance = replace(manifest.provenance, started_from=self._continued_id, split=entries)
            manifest = replace(manifest, provenance=provenance)
        examples = self._examples(training, front_end, equalised)
        left_out = [r for r in recordings if r.part == "validation"]
        validation = self._windows(left_out, front_end, None if recipe.keep_best_epoch else 4)
        start = [tensor.sum().item() for tensor in net.parameters()]
        stretches = [(r.label, r.start_s, r.end_s) for r in recordings]
        identity = hashlib.sha256(repr((manifest.provenance, recipe, stretches, start)).encode()).hexdigest()
        # A stage that continues another must not meet the same examples again.
        seed = job.seed + 1 if after else job.seed
        fit = Fit(recipe, examples, validation, BACKGROUND in self._labels, seed, job.run_folder / stage, identity)
        fit.run(net, partial(self._report, stage))
        sample = next(next(examples.epochs(QUANTIZATION_EXAMPLES, seed, range(1))))
        graph = export(net, sample, self._windows(recordings, front_end, 16))
        return Fitted(net, Exported(graph, manifest, recordings))

    def _outlines(self, settings: FrontEndSettings, recording: Recording) -> Floats:
        windows = self._cache.windows(recording, settings.window_samples, most=OUTLINE_WINDOWS)
        return np.array([outline(frontend.front_end(settings)(window)) for window in windows], float)

    def _windows(self, recordings: list[Recording], front_end: FrontEndSettings, most_each: int | None) -> Windows:
        return Windows(recordings, self._labels, self._cache, front_end, self._job.run_folder, most_each)

    def _excerpts(self, recording: Recording) -> list[Samples]:
        return list(itertools.islice(self._cache.windows(recording, self._recipe.front_end.window_samples), 4))

    def _examples(
        self, training: list[Recording], front_end: FrontEndSettings, equalised: Equalised | None
    ) -> Examples:
        if not self._recipe.scene_uses:
            return self._windows(training, front_end, None)
        forgotten = set(self._types) - {recording.label for recording in training}
        trusted = bool(equalised and equalised.trusted and {*self._types} <= {*equalised.parent.manifest.types})
        parent_as_teacher = Teachers(
            [equalised.parent] if equalised and (trusted or forgotten) else [], self._types, may_lack=True
        )
        composer = Composer(training, self._labels, self._cache, front_end, self._teachers, parent_as_teacher, trusted)
        windows = sum(recording.duration_s for recording in self._recordings) / front_end.window_s
        return Scenes(composer, front_end, self._recipe.scenes_per_epoch(windows), self._recipe.scene_uses)

    def _manifest(self, net: Net, recordings: list[Recording], recipe: Recipe) -> Manifest:
        job, front_end = self._job, recipe.front_end
        entries = [SplitEntry(r.name, r.fingerprint, r.vessel, r.part or "train") for r in recordings]
        training = [r for r in recordings if r.part == "train"]
        ships = [r for r in training if r.label in self._types]
        if self.parent:
            entries += [entry for entry in self.parent.manifest.provenance.split if entry.part == "train"]
        return Manifest(
            format_version=FORMAT_VERSION,
            name=job.out.stem[:64],
            labels=self._labels,
            background=BACKGROUND if BACKGROUND in self._labels else None,
            front_end=front_end,
            min_sample_rate=self._min_sample_rate,
            waters=fit_waters(training, self._types, partial(self._outlines, front_end), front_end),
            provenance=Provenance(
                made_by=f"edge-uatr {__version__}",
                architecture=self._architecture,
                options=self._options,
                recipe=job.recipe,
                epochs=recipe.epochs,
                seed=job.seed,
                parameters=net.count_parameters(),
                macs=net.macs(front_end.frames),
                teachers=[teacher.id for teacher in self._teachers.models],
                started_from=self.parent.id if self.parent else None,
                split=list(dict.fromkeys(entries)),
                ship_spectrum_db=ship_spectrum_db(map(self._excerpts, ships), front_end),
            ),
        )
