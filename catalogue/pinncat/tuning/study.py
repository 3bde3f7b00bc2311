"""An Optuna study that several commands, on several machines, may run at once."""

from typing import Any, NamedTuple

import optuna
from optuna.distributions import BaseDistribution
from optuna.exceptions import UpdateFinishedTrialError
from optuna.trial import FrozenTrial, TrialState

from pinncat.io.identity import check_identity
from pinncat.io.manifest import FORMAT_VERSION
from pinncat.io.text_formats import normalize_json
from pinncat.tuning.database import Database
from pinncat.tuning.objective import TrialOutcome, TrialStatus
from pinncat.tuning.sampler import DeduplicatingSampler

MAX_CRASH_COUNT = 3  # of one trial's workers, after which its settings are taken to be the cause
CRASH_COUNT_KEY = "deaths"  # among a trial's user attributes


class TrialCounts(NamedTuple):
    """A trial that was killed, and so is queued again, counts as neither."""

    finished: int
    running: int


class SharedStudy:
    """One command's connection to the study `name`, which is created unless it exists.

    Raises `InputError` if the study was created with another `identity`.
    """

    def __init__(
        self,
        database: Database,
        name: str,
        identity: dict[str, Any],
        distributions: dict[str, BaseDistribution],
    ) -> None:
        self._storage = database.open_storage(
            heartbeat_stale_trial_callback=lambda _, trial: self._requeue_trial(trial)
        )
        self._distributions = distributions
        self.study = optuna.create_study(
            storage=self._storage,
            sampler=DeduplicatingSampler(distributions),
            study_name=name,
            load_if_exists=True,
        )
        if "identity" not in self.study.user_attrs:
            self.study.set_user_attr("format", FORMAT_VERSION)
            self.study.set_user_attr("identity", normalize_json(identity))
        check_identity(f"The study {name!r}", self.study.user_attrs["identity"], identity)
        self._study_id = self._storage.get_study_id_from_name(name)
        self.owned_trials: set[int] = set()  # the numbers of those that this command is running
        # A running trial that has no heartbeat yet would never become stale.
        for trial in self.study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):
            self._storage.record_heartbeat(self.get_trial_id(trial.number))

    def get_trial_id(self, number: int) -> int:
        """Return the database's key for the trial `number` of this study."""
        return self._storage.get_trial_id_from_study_id_trial_number(self._study_id, number)

    def count_trials(self) -> TrialCounts:
        """Count the trials of every command."""
        trials = self.study.get_trials(deepcopy=False)
        statuses = [t.user_attrs.get("status") for t in trials if t.state.is_finished()]
        return TrialCounts(
            finished=sum(status not in (None, TrialStatus.REQUEUED) for status in statuses),
            running=sum(trial.state == TrialState.RUNNING for trial in trials),
        )

    def send_heartbeat(self) -> None:
        """Mark the owned trials as alive, and requeue the stale trials of other commands."""
        for number in self.owned_trials:
            self._storage.record_heartbeat(self.get_trial_id(number))
        optuna.storages.fail_stale_trials(self.study)

    def start_trial(self) -> optuna.Trial:
        """Take a queued trial, or sample a new one."""
        trial = self.study.ask(self._distributions)
        self.owned_trials.add(trial.number)
        self._storage.record_heartbeat(self.get_trial_id(trial.number))
        return trial

    def finish_trial(self, number: int, outcome: TrialOutcome) -> bool:
        """Store `outcome`. Returns False if another command has failed the trial as stale."""
        self.owned_trials.discard(number)
        try:
            self._storage.set_trial_user_attr(self.get_trial_id(number), "status", outcome.status)
            self.study.tell(number, outcome.score, outcome.state, skip_if_finished=True)
        except UpdateFinishedTrialError:
            return False
        return True

    def abandon_trial(self, number: int, has_crashed: bool) -> None:
        """Fail the trial, and requeue its settings unless they have crashed too many workers."""
        trial = self._storage.get_trial(self.get_trial_id(number))
        if has_crashed and trial.user_attrs.get(CRASH_COUNT_KEY, 0) + 1 >= MAX_CRASH_COUNT:
            status = f"its worker died {MAX_CRASH_COUNT} times"
            self.finish_trial(number, TrialOutcome(TrialState.FAIL, status))
        elif self.finish_trial(number, TrialOutcome(TrialState.FAIL, TrialStatus.REQUEUED)):
            self._requeue_trial(trial, has_crashed)

    def _requeue_trial(self, trial: FrozenTrial, has_crashed: bool = False) -> None:
        crash_count = trial.user_attrs.get(CRASH_COUNT_KEY, 0) + has_crashed
        self.study.enqueue_trial(trial.params, {CRASH_COUNT_KEY: crash_count})
