"""The `transgnn` command: thin calls of the public functions."""

import atexit
import csv
import gc
import json
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

import transgnn
from transgnn.errors import CONTROL, InputError, RunError, printable
from transgnn.monitor.progress import say

if TYPE_CHECKING:
    from transgnn.config.schema import Config

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
jobs = typer.Typer(no_args_is_help=True, help="List, follow and stop the jobs on a cluster.")
app.add_typer(jobs, name="jobs")

Address = Annotated[
    str | None,
    typer.Option(metavar="URL", help="The cluster's dashboard. By default RAY_ADDRESS."),
]
Arguments = Annotated[
    list[str] | None,
    typer.Argument(metavar="[CONFIG.yaml | RUN_FOLDER] [key=value ...]", show_default=False),
]
Run = Annotated[str, typer.Argument(metavar="RUN_FOLDER")]
Ids = Annotated[list[str], typer.Argument(metavar="ID...")]
K = Annotated[int, typer.Option("--k", help="Results for each id.")]
NodeType = Annotated[str | None, typer.Option(help="The ids' node type, where several have them.")]
Unknown = Annotated[
    Any,
    typer.Option(
        parser=str, metavar="error|skip", help="With skip, ids that the run lacks get a warning."
    ),
]
IdFile = Annotated[
    str | None, typer.Option(metavar="FILE", help="A table with ids, in `id` or its first column.")
]
EXPLAINED = 10  # of each kind, unless as JSON
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of tab-separated lines.")]


def _config(arguments: list[str] | None) -> "Config":
    return transgnn.load_config(*arguments or [])


def _print_scores(metrics: dict[str, Any]) -> None:
    for part in ("val", "test"):
        if metrics[part]:
            print(f"{part}:", ", ".join(f"{name} {x:.4f}" for name, x in metrics[part].items()))
    if "positive" in metrics:
        say(f'probability and average_precision are those of the class "{metrics["positive"]}"')


def _print_tables(config: "Config") -> None:
    from transgnn.reporting.files import PAGE
    from transgnn.workflow.run_folder import exported_tables

    for name in (*exported_tables(transgnn.load_config(config.output)), PAGE):
        print(f"{name.partition('.')[0]}: {config.output.rstrip('/')}/{name}")


def _print_json(value: Any) -> None:
    text = json.dumps(value, ensure_ascii=False)
    print(CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text))


def _print_matches(matches: list[dict[str, Any]], as_json: bool) -> None:
    if as_json:
        _print_json(matches)
        return
    cells = ((match["id"], match["neighbor"], f"{match['score']:.4f}") for match in matches)
    rows = ([printable(str(cell)) for cell in row] for row in cells)
    csv.writer(sys.stdout, delimiter="\t", lineterminator="\n").writerows(rows)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("transgnn-pipeline"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Show the version and exit."
        ),
    ] = False,
) -> None:
    """Train TransGNN or GAT on a graph in tables, and export node embeddings."""


@app.command()
def run(arguments: Arguments = None) -> None:
    """Run every stage that is not up to date."""
    config = _config(arguments)
    _print_scores(transgnn.run(config))
    _print_tables(config)


@app.command()
def ingest(arguments: Arguments = None) -> None:
    """Read the tables into the graph store."""
    print("graph:", transgnn.stages.ingest(_config(arguments)))


@app.command()
def preprocess(arguments: Arguments = None) -> None:
    """Find the semantic samples and positional encodings."""
    for kind, folder in transgnn.stages.preprocess(_config(arguments)).items():
        print(f"{kind}: {folder}")


@app.command()
def train(arguments: Arguments = None) -> None:
    """Train the model."""
    print("model:", transgnn.stages.train(_config(arguments)))


@app.command()
def evaluate(arguments: Arguments = None) -> None:
    """Score the model by exact inference."""
    _print_scores(transgnn.stages.evaluate(_config(arguments)))


@app.command()
def export(arguments: Arguments = None) -> None:
    """Write embeddings and predictions as Parquet."""
    config = _config(arguments)
    transgnn.stages.export(config)
    _print_tables(config)


@app.command()
def check(arguments: Arguments = None) -> None:
    """Describe the data or list its problems, check storage and cluster, and estimate the run."""
    found = transgnn.stages.check(*arguments or [])
    from transgnn.ingest.database import stage
    from transgnn.ingest.describe import as_lines
    from transgnn.workflow import estimate

    if "estimate" in found:
        print(printable(as_lines(found)))
        print(estimate.as_lines(found["estimate"]))
    if "database" in found:
        print(printable(stage.as_lines(found["database"])))


@app.command()
def doctor(as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """Say what this machine will use, and whether it works."""
    from transgnn.diagnosis.examination import as_lines

    found = transgnn.doctor()
    print(json.dumps(found) if as_json else as_lines(found))
    raise typer.Exit(0 if found["ok"] else 1)


@app.command()
def predict(
    run: Run, settings: Annotated[list[str] | None, typer.Argument(metavar="key=value ...")] = None
) -> None:
    """Apply a run's model to a new or grown graph."""
    _print_scores(transgnn.predict(run, *settings or []))
    output = [setting for setting in settings or [] if setting.startswith("output=")]
    _print_tables(transgnn.load_config(run, *output))


@app.command()
def similar(
    run: Run,
    ids: Ids,
    k: K = 10,
    type: NodeType = None,
    unknown: Unknown = "error",
    as_json: AsJson = False,
) -> None:
    """Print the nodes whose embeddings are nearest to those of some ids."""
    _print_matches(transgnn.similar(run, ids, k=k, type=type, unknown=unknown), as_json)


@app.command()
def recommend(
    run: Run,
    ids: Annotated[list[str] | None, typer.Argument(metavar="ID...", show_default=False)] = None,
    k: K = 10,
    type: NodeType = None,
    unknown: Unknown = "error",
    as_json: AsJson = False,
    relation: Annotated[str | None, typer.Option(help="The edges' type, for links.")] = None,
    allowed: IdFile = None,
    excluded: IdFile = None,
    everyone: Annotated[
        bool, typer.Option("--all", help="For every source, into --output. Takes cluster.*=...")
    ] = False,
    output: Annotated[str | None, typer.Option(metavar="FILE.parquet")] = None,
) -> None:
    """Print the best items or targets for some ids, or write them for all."""
    if everyone != bool(output) or not (everyone or ids):
        raise InputError("recommend needs some ids, or else --all and --output.\nAdd them.")
    options: dict[str, Any] = {"k": k, "relation": relation}
    for name, path in (("allowed", allowed), ("excluded", excluded)):
        if path:
            from transgnn.ingest.read.id_lists import ids_in

            options[name] = ids_in(path, f"--{name}")
    if output:
        print(transgnn.recommend_all(run, output, *ids or [], **options))
        return
    _print_matches(
        transgnn.recommend(run, ids or [], type=type, unknown=unknown, **options), as_json
    )


@app.command()
def explain(
    run: Run,
    id: Annotated[str, typer.Argument(metavar="ID")],
    type: NodeType = None,
    as_json: AsJson = False,
) -> None:
    """Print the columns, neighbours and samples that moved a node's prediction."""
    found = transgnn.explain(run, id, type=type)
    if as_json:
        _print_json(found)
        return
    print(printable(f"{found['id']}: {found.get('prediction')}"))
    for key in ("columns", "neighbors", "samples"):
        for x in found[key][:EXPLAINED]:
            print(printable(f"{key[:-1]}\t{x.get('name', x.get('id'))}\t{x['effect']:+.4f}"))


@app.command()
def update(
    run: Run, settings: Annotated[list[str] | None, typer.Argument(metavar="key=value ...")] = None
) -> None:
    """Make a new run from an old one and files of new, changed or removed rows."""
    gc.set_threshold(50_000)  # half of its time goes to loading libraries, which leave no garbage
    transgnn.update(run, *settings or [])
    config = transgnn.load_config(run, *(x for x in settings or [] if x.startswith("output=")))
    for name in ("embeddings", "predictions")[: 1 + bool(config.task.entry.labels)]:
        print(f"{name}: {config.output.rstrip('/')}/{name}")


@app.command()
def serve(
    run: Run,
    settings: Annotated[list[str] | None, typer.Argument(metavar="[cluster.address=...]")] = None,
    host: Annotated[str, typer.Option(help="Any but loopback needs TRANSGNN_TOKEN.")] = "127.0.0.1",
    port: int = 8000,
    min_replicas: Annotated[int, typer.Option(help="On a cluster.")] = 1,
    max_replicas: Annotated[int, typer.Option(help="On a cluster.")] = 8,
) -> None:
    """Answer over HTTP, also for new rows, and print the address."""
    replicas = {"min_replicas": min_replicas, "max_replicas": max_replicas}
    transgnn.serve(run, *settings or [], host=host, port=port, **replicas)


@app.command()
def score(
    run: Run,
    pairs: Annotated[str, typer.Argument(metavar="PAIRS")],
    output: Annotated[str, typer.Option(metavar="FILE.parquet", help="The file to write.")],
    unknown: Unknown = "error",
) -> None:
    """Add a score to each row of a table of sources, targets and perhaps times."""
    print(transgnn.score(run, pairs, output, unknown=unknown))


@app.command()
def report(run: Run) -> None:
    """Write a run's report.html again."""
    print(transgnn.report(run))


@app.command()
def tune(arguments: Arguments = None) -> None:
    """Search tune.space, and write the best config."""
    config = _config(arguments)
    found = transgnn.stages.tune(config)
    settings = " ".join(f"{key}={value}" for key, value in found["best"]["settings"].items())
    print(f"best: {found['metric']} {found['best']['score']:.4f} with {settings or 'the defaults'}")
    print(f"config: {config.output}/best.yaml")


@app.command()
def submit(
    arguments: Arguments = None,
    address: Address = None,
    stage: Annotated[str, typer.Option(help="The command that the job runs.")] = "run",
    wait: Annotated[bool, typer.Option(help="Show the log, and exit as the job does.")] = True,
) -> None:
    """Start a job on a Ray cluster, and print its id."""
    config, cluster = _config(arguments), transgnn.Jobs(address)
    job = cluster.submit(config, stage=stage)
    print(job.id, flush=True)
    if wait:
        raise typer.Exit(cluster.wait(job.id).exit_code or 0)


@jobs.command("list")
def list_jobs(address: Address = None) -> None:
    """Print each job's id, status, stage and output."""
    for job in transgnn.Jobs(address).list():
        print(f"{job.id}  {job.status:9}  {job.stage:10}  {job.output}")


@jobs.command()
def status(job: str, address: Address = None) -> None:
    """Print pending, running, succeeded, failed or stopped."""
    print(transgnn.Jobs(address).status(job).status)


@jobs.command()
def logs(
    job: str,
    address: Address = None,
    follow: Annotated[bool, typer.Option("--follow", help="Go on until the job ends.")] = False,
) -> None:
    """Print a job's log."""
    cluster = transgnn.Jobs(address)
    for text in cluster.follow(job) if follow else [cluster.logs(job)]:
        print(text, end="", flush=True)


@jobs.command()
def stop(job: str, address: Address = None) -> None:
    """Stop a job. Submitting it again continues it."""
    print(transgnn.Jobs(address).stop(job).status)


@app.command()
def example(
    folder: str,
    nodes: int = 2000,
    degree: int = 10,
    features: int = 32,
    database: Annotated[
        bool, typer.Option("--database", help="Write a shop's SQLite file, with --nodes customers.")
    ] = False,
) -> None:
    """Write the tables of a generated graph, and a config for them."""
    print(
        transgnn.example(folder, nodes=nodes, degree=degree, features=features, database=database)
    )


def main(arguments: list[str] | None = None) -> None:
    atexit.register(gc.freeze)  # or Python searches all the libraries' objects for cycles, to end
    try:
        app(arguments)
    except (InputError, RunError, OSError) as error:
        say(f"error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
