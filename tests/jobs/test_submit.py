"""Jobs on a head from `ray start`, with nodes that come and go."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from cluster.processes import kill_with_children, run, started, wait_until
from jobs.runs import embeddings, history

pytestmark = [pytest.mark.ray, pytest.mark.slow]

ROOT = Path(__file__).parents[2]


def client(cluster, *arguments):
    return "transgnn", *arguments, "--address", cluster.dashboard


def test_a_job_from_a_folder_with_much_data_and_an_ignored_config_trains_on_two_nodes(
    cluster, config, tmp_path
):
    laptop, output = tmp_path / "laptop", tmp_path / "a b; $(false) 'c'"
    shutil.copytree(config.parent, laptop)
    subprocess.run(["git", "init", "--quiet", laptop], check=True)
    (laptop / ".gitignore").write_text("config.yaml\n")
    with (laptop / "data.bin").open("wb") as file:
        file.truncate(150 * 10**6)
    cluster.add_node()
    cluster.add_node()

    command = client(cluster, "submit", "config.yaml", f"output={output}", "train.workers=2")
    out, err = run(*command, cwd=laptop, env=cluster.environment)
    assert out.startswith("raysubmit_") and len(out.split()) == 1
    assert "2 cpu workers" in err and f"embeddings: {output}/embeddings" in err
    embeddings(output)
    assert json.loads((output / "metrics.json").read_text())["train"]["epochs"] == 3
    token = cluster.environment["RAY_AUTH_TOKEN"]
    written = [path.read_bytes() for path in output.rglob("*") if path.is_file()]
    assert not any(token.encode() in text for text in (*written, err.encode()))


def test_training_goes_on_without_a_node_that_is_not_replaced(cluster, config, trap, tmp_path):
    cluster.add_node(**trap.variables)
    cluster.add_node(**trap.variables)
    trap.arm("checkpoint.safetensors", skip=4)
    command = client(cluster, "submit", config, f"output={tmp_path}", "train.workers=2")
    settings = ("cluster.autoscaling=true", "cluster.wait_seconds=1")
    with started(*command, *settings, env=cluster.environment) as job:
        ancestors = {parent.pid for parent in trap.caught(job).parents()}
        [node] = [node for node in cluster.nodes if node.pid in ancestors]
        kill_with_children(node)
        trap.release()
        err = job.stderr.read()
        assert job.wait() == 0, err
    assert "going on with 1 of 2 training workers" in err
    assert "resuming after epoch 1, step 1" in err
    embeddings(tmp_path)
    assert [line["epoch"] for line in history(tmp_path)] == [1, 2, 3]


def test_models_train_side_by_side_from_one_preprocessing(cluster, config, trap, tmp_path):
    cluster.add_node(cpus=2, **trap.variables)
    env, shared = cluster.environment, (config, f"prepared={tmp_path}/prepared")
    first = client(cluster, "submit", *shared, f"output={tmp_path}/first", "--stage", "preprocess")
    run(*first, env=env)
    made = trap.completed(tmp_path / "prepared")

    # One through `transgnn submit`, and one through a plain `ray job submit`.
    shared += ("cluster.train.cpus=1", "model.gnn=mlp", "model.order=first")
    ours = client(cluster, "submit", *shared, f"output={tmp_path}/a", "--stage", "train")
    job = run(*ours, "--no-wait", env=env)[0].strip()
    plain = ("ray", "job", "submit", "--address", cluster.dashboard)
    plain += ("--runtime-env", "jobs/runtime-env.yaml", "--", "python", "-m", "jobs.train")
    run(*plain, *shared, f"output={tmp_path}/b", "train.lr=0.1", env=env, cwd=ROOT)
    assert (
        "samples: up to date" in run(*client(cluster, "jobs", "logs", job, "--follow"), env=env)[0]
    )

    results = [name for name in trap.completed(tmp_path / "prepared") if ".check" not in name]
    assert results == [name for name in made if ".check" not in name]
    assert history(tmp_path / "a")[-1]["loss"] != history(tmp_path / "b")[-1]["loss"]


def test_jobs_can_be_listed_read_and_stopped(cluster, config, tmp_path):
    def jobs(*arguments, status=0):
        return run(*client(cluster, "jobs", *arguments), env=cluster.environment, status=status)

    command = client(cluster, "submit", config, f"output={tmp_path}", "--no-wait")
    job = run(*command, env=cluster.environment)[0].strip()
    wait_until(lambda: "waiting up to 600 s for nodes" in jobs("logs", job)[0])
    assert jobs("list")[0].splitlines()[-1].split() == [job, "running", "run", str(tmp_path)]
    assert jobs("stop", job)[0] == jobs("status", job)[0] == "stopped\n"
    assert "has no job" in jobs("status", "raysubmit_other", status=2)[1]


def test_a_job_without_its_data_says_what_to_move(cluster, config, tmp_path):
    command = client(cluster, "submit", config, f"data.edges.path={tmp_path}/edges.csv")
    err = run(*command, env=cluster.environment, status=2)[1]
    assert f"the cluster has no {tmp_path}/edges.csv" in err and "Traceback" not in err


def test_a_wrong_token_is_refused(cluster, config):
    env = cluster.environment | {"RAY_AUTH_TOKEN": "not-the-token"}
    err = run(*client(cluster, "submit", config), env=env, status=2)[1]
    assert "no token, or a wrong one" in err and "not-the-token" not in err
