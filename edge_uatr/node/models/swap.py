"""Changing the model under a running node. A model that fails its trial is never taken."""

import hashlib
import logging
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from edge_uatr.common.errors import UatrError
from edge_uatr.core import Samples
from edge_uatr.core.messages import Command, ModelEvent
from edge_uatr.model import modelfile
from edge_uatr.model.modelfile import Model
from edge_uatr.node.background import in_background
from edge_uatr.node.clock import Clock
from edge_uatr.node.commands import Answer
from edge_uatr.node.config import Config
from edge_uatr.node.models.comparison import compare
from edge_uatr.node.models.store import Event, ModelHistory, ModelStore, WantedModel
from edge_uatr.node.models.trial import try_model
from edge_uatr.node.sound.trial_audio import recent_passages

LOOK_EVERY_S = 1.5
"""The model's file and the store's choice are checked for a change this often."""
PROBATION_S = 600.0
"""A new model is on probation until the daemon has run with it for this long, or has stopped cleanly."""
PROBATION_STARTS = 3
"""If this many runs of the daemon die while a model is on probation, the next run rolls the model back."""

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    """What became of a model that was offered."""

    event: ModelEvent
    reason: str


class _Candidate(NamedTuple):
    """A loaded model, with its file's content and a text on how its answers differ from its predecessor's."""

    model: Model
    content: bytes
    differences: str = ""


class _Job(NamedTuple):
    """A model that waits to be tried. `read` returns the model's file, and `origin` names the model in errors."""

    read: Callable[[], bytes]
    origin: str
    event: Event
    reason: str
    command: Command | None = None
    """The shore's command, if one asked for this model. Such a model becomes the store's choice only if it passes."""


class ModelSwapper:
    """Holds the `model` in service, and replaces that model. Candidates are tried in the background, one at a time."""

    def __init__(self, config: Config, clock: Clock) -> None:
        self._clock, self._state = clock, config.state
        self.alarm: str | None = None
        self._overlap, self._store = config.overlap, ModelStore(config)
        self._outcomes: list[Outcome | Answer] = []
        self._jobs: deque[_Job] = deque()
        self._trial: Future[_Candidate] | None = None
        self._previous: _Candidate | None = None
        self._looked_s = self._adopted_s = self._clock.monotonic_s()
        self._is_on_probation = True

        history = self._store.history()
        if history.trial_starts >= PROBATION_STARTS:
            with suppress(UatrError):
                reason = f"the node went down {PROBATION_STARTS} times soon after taking the new model"
                self._store.choose(modelfile.read_bytes(self._store.previous()), "rolled_back", reason)
        elif history.trial_starts:
            self._store.record(ModelHistory(history.good, history.trial_starts + 1))
        self._offered = self._last_look = self._store.wanted()
        self._current = self._load_at_start(self._offered, history.good)

    @property
    def model(self) -> Model:
        return self._current.model

    @property
    def is_busy(self) -> bool:
        return bool(self._jobs)

    def is_working_on(self, command_id: str) -> bool:
        return any(job.command and job.command.id == command_id for job in self._jobs)

    def poll(self, sample_rate: int | None, moments: Callable[[], list[Samples]]) -> list[Outcome | Answer]:
        """Look for a changed model and for finished trials, and return what has happened since the last call.

        A candidate must be able to take audio at `sample_rate`. `moments` returns recent audio to try a candidate on.
        """
        if (now_s := self._clock.monotonic_s()) - self._looked_s >= LOOK_EVERY_S:
            self._looked_s = now_s
            self._look_for_change()
            if now_s - self._adopted_s > PROBATION_S:
                self.end_trial()
        if self._trial and self._trial.done():
            self._finish_job(self._jobs.popleft(), self._trial)
            self._trial = None
        if self._jobs and not self._trial:
            command = self._jobs[0].command
            if command and command.undo not in (None, self.model.id):
                self._jobs.popleft()
                self._outcomes.append(Answer(command, False, f"it runs {self.model.id}, and not {command.undo}."))
            else:
                self._trial = in_background(partial(self._try, self._jobs[0], sample_rate, moments()))
        outcomes, self._outcomes = self._outcomes, []
        return outcomes

    def reload(self) -> None:
        """Take the configured model again, whatever was installed or refused."""
        self._store.forget_choice()
        self._offer(self._store.wanted()._replace(reason="reloaded on SIGHUP"))
        self._offered = self._store.wanted()

    def install(self, command: Command) -> None:
        content = command.model or b""
        self._jobs.append(_Job(lambda: content, "from the shore", "swapped", "installed from the shore", command))

    def roll_back(self, command: Command) -> None:
        self._jobs.append(
            _Job(self._read_previous, "kept before", "rolled_back", "rolled back from the shore", command)
        )

    def roll_back_after_failure(self) -> None:
        """Go back to the previous model, if there is one, because the model in service gives no answers."""
        reason = f"{self.model.id} failed in service"
        try:
            content = self._previous.content if self._previous else self._read_previous()
            self._adopt(_Candidate(modelfile.parse(content, "kept before"), content), "rolled_back", reason)
            self.alarm = f"{reason}, and was rolled back."
            self._store.choose(content, "rolled_back", reason)
        except UatrError as error:
            self.alarm = f"{reason}, and {error}"
        self._offered = self._store.wanted()

    def end_trial(self) -> None:
        """End the probation of the model in service, because the model has lasted or the node is stopping cleanly."""
        if self._is_on_probation and (history := self._store.history()).trial_starts:
            self._store.record(ModelHistory(history.good))
        self._is_on_probation = False

    def _load_at_start(self, wanted: WantedModel, good: list[str]) -> _Candidate:
        """Load the wanted model or, if that fails, the newest usable model among the hashes in `good`."""
        refusal = None
        for path in (wanted.path, *map(self._store.path_of, good)):
            try:
                content = modelfile.read_bytes(path)
                known = path.parent == modelfile.SHIPPED or hashlib.sha256(content).hexdigest() in good
                model = modelfile.parse(content, str(path)) if known else try_model(content, str(path), self._overlap)
            except UatrError as error:
                refusal = refusal or error
                continue
            if refusal:
                self._refuse(f"{refusal} The last good model is used.")
            elif good and good[0] != model.sha256:
                self._outcomes.append(Outcome(wanted.event, wanted.reason))
            self._store.promote(content, "rolled_back" if refusal else wanted.event)
            return _Candidate(model, content)
        raise UatrError(str(refusal))

    def _look_for_change(self) -> None:
        """Queue the wanted model for a trial, once it has changed and has then stayed the same for two looks."""
        wanted = self._store.wanted()
        # A file that is still being copied looks different at every look.
        if wanted == self._last_look != self._offered:
            self._offered = wanted
            self._offer(wanted)
        self._last_look = wanted

    def _offer(self, wanted: WantedModel) -> None:
        self._jobs.append(
            _Job(partial(modelfile.read_bytes, wanted.path), str(wanted.path), wanted.event, wanted.reason)
        )

    def _read_previous(self) -> bytes:
        return modelfile.read_bytes(self._store.previous())

    def _try(self, job: _Job, sample_rate: int | None, moments: list[Samples]) -> _Candidate:
        """Load and test a job's model, or raise `UatrError`. This runs on a background thread."""
        content = job.read()
        model = try_model(content, job.origin, self._overlap)
        if sample_rate and sample_rate < model.manifest.min_sample_rate:
            raise UatrError(f"{model.id} needs audio at {model.manifest.min_sample_rate} Hz or more.")
        comparison = compare(self.model, model, recent_passages(self._state), moments)
        if job.command and job.command.action == "install" and not job.command.force:
            comparison.raise_objection(model)
        with suppress(OSError):  # The copy is written on this thread, so that the audio need not wait for it.
            self._store.keep(content)
        return _Candidate(model, content, comparison.in_words())

    def _finish_job(self, job: _Job, trial: Future[_Candidate]) -> None:
        """Take or refuse a model whose trial has ended, and answer the shore's command if there was one."""
        try:
            candidate = trial.result()
            if job.command:
                self._store.choose(candidate.content, job.event, job.reason)
                self._offered = self._store.wanted()
            if candidate.model.sha256 != self.model.sha256:
                self._adopt(candidate, job.event, job.reason)
            self.alarm, outcome = None, Outcome(job.event, f"{self.model.id} is in service. {candidate.differences}")
        except UatrError as error:
            outcome = self._refuse(str(error), lasting=not job.command)
        if job.command:
            self._outcomes.append(Answer(job.command, outcome.event != "refused", outcome.reason))

    def _adopt(self, candidate: _Candidate, event: Event, reason: str) -> None:
        log.info("Now running %s: %s.", candidate.model.id, reason)
        self._previous, self._current = self._current if event == "swapped" else None, candidate
        self._adopted_s, self._is_on_probation = self._clock.monotonic_s(), True
        self._store.promote(candidate.content, event)
        self._outcomes.append(Outcome(event, reason))

    def _refuse(self, reason: str, lasting: bool = True) -> Outcome:
        """Report that a model was refused. If `lasting` is true, the reason also stays up as the `model` alarm."""
        log.error("%s", reason)
        if lasting:
            self.alarm = reason
        self._outcomes.append(outcome := Outcome("refused", reason))
        return outcome
