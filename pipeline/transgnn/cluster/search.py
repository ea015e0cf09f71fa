"""Run trials side by side with Ray Tune, which stops those that fall behind."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from ray import tune
from ray.tune.schedulers import ASHAScheduler

from transgnn.cluster.connect import executor_for
from transgnn.cluster.environment import environment
from transgnn.cluster.resources import request
from transgnn.config.load import load_config
from transgnn.config.schema import Config
from transgnn.errors import InputError, RunError
from transgnn.execution.executor import Executor

Trial = Callable[[Executor], Iterator[float]]  # yields each epoch's score; higher is better

TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",  # a trial's last report has no score to rank
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
}


@dataclass(frozen=True)
class Outcome:
    status: str  # finished, stopped or failed
    score: float | None = None  # of the best epoch
    epochs: int = 0
    error: str | None = None


def search(config: Config, trials: Sequence[Trial], on_end: Callable[[int, Outcome], None]) -> None:
    """Run the trials, and call `on_end` with each one's position and outcome."""
    workers = config.train.workers
    wanted = request(config, "train", count=workers * len(trials))
    sized = load_config(config, f"cluster.train.cpus={wanted.cpus}")
    # A trial with several workers only directs them, from the node that is never lost alone.
    bundle = wanted.bundle() if workers == 1 else {"node:__internal_head__": 0.001}

    def run(position: dict[str, int]) -> None:
        os.environ.update(wanted.runtime_env()["env_vars"] if workers == 1 else {})
        _report(trials[position["trial"]], sized)

    class Ends(tune.Callback):
        def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
            on_end(trial.config["trial"], Outcome(**trial.last_result["outcome"]))

        def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
            cause = str(trial.get_error()).strip().splitlines()[-1]
            on_end(trial.config["trial"], Outcome("failed", error=cause))

    scheduler = ASHAScheduler(
        "epoch",
        "score",
        "max",
        max_t=2**31,
        grace_period=config.tune.grace_epochs,
        reduction_factor=2,
    )
    # Trials keep their own checkpoints, so nothing of Tune's needs to outlast the search.
    with tempfile.TemporaryDirectory() as folder, environment(TUNE_SETTINGS):
        tune.Tuner(
            tune.with_resources(run, tune.PlacementGroupFactory([bundle])),
            param_space={"trial": tune.grid_search(list(range(len(trials))))},
            tune_config=tune.TuneConfig(
                scheduler=scheduler, max_concurrent_trials=max(wanted.room() // workers, 1)
            ),
            run_config=tune.RunConfig(
                storage_path=folder,
                verbose=0,
                callbacks=[Ends()],
                failure_config=tune.FailureConfig(max_failures=config.cluster.restarts),
            ),
        ).fit()


def _report(trial: Trial, config: Config) -> None:
    """Errors are reported rather than raised, so that Tune repeats only a trial that was lost."""
    epochs, best = 0, None

    def report(status: str, error: str | None = None) -> None:
        ranked = {"epoch": epochs, "score": best} if status == "stopped" else {}
        tune.report(ranked | {"outcome": vars(Outcome(status, best, epochs, error))})

    try:
        with executor_for(config) if config.train.workers > 1 else nullcontext(Executor()) as where:
            for score in trial(where):
                epochs, best = epochs + 1, score if best is None else max(best, score)
                report("stopped")  # which it is, if Tune makes this its last report
    except Exception as error:
        plain = isinstance(error, InputError | RunError | OSError)
        report("failed", str(error) if plain else repr(error))
    else:
        report("finished")
