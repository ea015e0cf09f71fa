"""Train on graphs in the files that their authors publish, beside an MLP and a baseline."""

import argparse
import contextlib
import os
from pathlib import Path

import yaml

import transgnn

CONF = Path(__file__).parents[2] / "conf" / "data"
SHOWN = {"multilabel": "micro_f1", "regression": "r2", "embedding": "roc_auc"}


def main() -> None:
    names = sorted(path.stem for path in CONF.glob("*.yaml"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("TRANSGNN_DATA"))
    parser.add_argument("--output", type=Path, default=Path("runs/raw"))
    parser.add_argument("--sets", nargs="+", default=names, choices=names)
    parser.add_argument("overrides", nargs="*", help="key=value, as for transgnn run")
    options = parser.parse_args()
    if options.data is None:
        parser.error("set TRANSGNN_DATA or --data to the folder of real graphs")
    output = options.output.absolute()
    print("| Graph | Score | TransGNN | MLP | Baseline | Seconds |\n" + "|---" * 6 + "|")
    for name in options.sets:
        tree, runs = yaml.safe_load((CONF / f"{name}.yaml").read_text()), []
        for model in ("transgnn", "mlp"):
            places = (f"output={output / name / model}", f"prepared={output / name / 'prepared'}")
            with contextlib.chdir(options.data / "raw" / name.removesuffix("-small")):
                runs.append(transgnn.run(tree, *places, f"model.kind={model}", *options.overrides))
        score = SHOWN.get(transgnn.load_config(output / name / "mlp").task.kind, "accuracy")
        part = "test" if runs[0]["test"] else "val"
        baseline, plain = max(runs[0]["baselines"].items(), key=lambda x: x[1][part][score])
        cells = [f"{run[part][score]:.3f}" for run in (*runs, plain)]
        seconds = sum(runs[0]["seconds"].values())
        print(f"| {name} | {score} | {' | '.join(cells)}, {baseline} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
