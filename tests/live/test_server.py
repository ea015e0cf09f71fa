"""A real server, and real clients."""

import json
import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
import requests
import uvicorn

import transgnn
from cluster.processes import free_ports, is_alive, run, started, wait_until
from live import grown
from transgnn.serving.app import VERSION, Service, make_app


@contextmanager
def serving(folder):
    """In a thread of this process, so that a test can hold its work up."""
    [port], service = free_ports(1), Service(str(folder))
    server = uvicorn.Server(uvicorn.Config(make_app(service), port=port, log_level="warning"))
    (thread := threading.Thread(target=server.run)).start()
    try:
        wait_until(lambda: server.started or not thread.is_alive())
        yield f"http://127.0.0.1:{port}", service
    finally:
        server.should_exit = True
        thread.join()


@pytest.fixture(scope="module")
def server(labelled):
    with serving(labelled[0]) as found:
        yield found


def post(url, route, headers=None, **body):
    return requests.post(f"{url}/v1/{route}", json=body, headers=headers)


def test_each_route_answers_as_the_export_does(server, labelled):
    (url, _), (folder, _, (nodes, edges)) = server, labelled
    found = post(url, "embed", ids=["n3", "who", "n3"]).json()
    assert found["unknown"] == ["who"] and [x["id"] for x in found["results"]] == ["n3", "n3"]
    np.testing.assert_allclose(
        found["results"][0]["embedding"], grown.exported(folder)["embedding"]["n3"]
    )
    expected = grown.exported(folder, "predictions").drop(columns="split").loc["n3"].to_dict()
    assert post(url, "predict", ids=["n3"]).json()["results"] == [
        pytest.approx(expected | {"id": "n3"})
    ]
    found = post(url, "similar", ids=["n3"], k=3).json()["results"]
    assert found == [pytest.approx(x, abs=1e-5) for x in transgnn.similar(folder, "n3", k=3)]
    new = nodes["name"].iloc[0]
    assert post(url, "predict", ids=[new], nodes=grown.rows(nodes), edges=grown.rows(edges)).json()[
        "results"
    ]
    assert post(url, "predict", ids=[new]).json() == {"results": [], "unknown": [new]}
    assert (
        'transgnn_requests_total{route="predict",status="200"} 3'
        in requests.get(f"{url}/metrics").text
    )


@pytest.mark.parametrize(
    ("route", "body", "status", "message"),
    [
        ("embed", "{", 400, "not JSON"),
        ("embed", {}, 422, "ids: Field required"),
        ("embed", {"ids": ["\ud800"]}, 422, "Unicode"),
        ("embed", {"ids": ["n1"] * 1001}, 422, "at most 1000"),
        ("similar", {"ids": ["n1"], "k": 10**9}, 422, "k: "),
        ("embed", {"ids": ["x" * 2**20]}, 413, "1,048,576 bytes"),
        ("embed", {"ids": [], "nodes": [{"size": 1}]}, 422, 'nodes[0] has no "name"'),
        ("embed", {"ids": [], "nodes": [{"name": "a", "sise": 1}]}, 422, 'Did you mean "size"'),
        ("embed", {"ids": [], "nodes": [{"name": "a", "size": "big"}]}, 422, "not a number"),
        ("embed", {"ids": [], "nodes": [{"name": "a", "size": 1e300}]}, 422, "beyond the range"),
        ("embed", {"ids": [], "nodes": [{"name": "a", "place": [1]}]}, 422, "have 3 entries"),
        (
            "embed",
            {"ids": [], "edges": [{"from": "n1", "to": "who"}]},
            422,
            'edges[0]: column "to"',
        ),
        ("recommend", {"ids": ["n1"]}, 422, "did not learn from edges"),
        ("score", {"pairs": []}, 422, "predicts nodes"),
        ("other", {}, 404, "Not Found"),
    ],
    ids=range(15),
)
def test_a_bad_request_gets_a_message(server, route, body, status, message):
    text = body if isinstance(body, str) else json.dumps(body)
    reply = requests.post(
        f"{server[0]}/v1/{route}", text, headers={"Content-Type": "application/json"}
    )
    assert reply.status_code == status and message in reply.json()["error"]


def test_without_a_token_only_loopback_is_served(server, labelled, monkeypatch):
    assert post(server[0], "embed", {"Host": "shop.example"}, ids=[]).status_code == 403
    monkeypatch.delenv("TRANSGNN_TOKEN", raising=False)
    with pytest.raises(transgnn.InputError, match="TRANSGNN_TOKEN is not set"):
        transgnn.serve(labelled[0], host="0.0.0.0")


def test_a_full_queue_answers_503_and_those_that_wait_are_answered_as_one(server, monkeypatch):
    (url, service), held, sizes = server, threading.Event(), []
    live, answer = service.current.served.live, service.current.served.live.answer

    def slowly(questions):
        sizes.append(len(questions))
        held.wait()
        return answer(questions)

    monkeypatch.setattr(live, "answer", slowly)
    monkeypatch.setattr("transgnn.serving.batching.MAX_WAITING", 5)
    with ThreadPoolExecutor(5) as clients:
        replies = [clients.submit(post, url, "similar", ids=["n0"], k=2)]
        wait_until(lambda: sizes)
        replies += [clients.submit(post, url, "similar", ids=[f"n{x}"], k=2) for x in range(1, 5)]
        wait_until(lambda: service.batcher.waiting == 5)
        refused = post(url, "embed", ids=["n1"])
        held.set()
    assert (refused.status_code, refused.headers["Retry-After"], sizes) == (503, "1", [1, 4])
    assert [[x["id"] for x in y.result().json()["results"]] for y in replies] == [
        [f"n{x}"] * 2 for x in range(5)
    ]


def test_a_new_run_takes_over_without_a_failed_or_mixed_answer(labelled, tmp_path):
    folder, link = shutil.copytree(labelled[0], tmp_path / "old"), tmp_path / "current"
    link.symlink_to(folder)
    ids, replies, done = ["n1", "n2", "n300"], [], threading.Event()

    def expected(run):
        return np.stack(grown.exported(run)["embedding"][ids]).tolist()

    def client():
        while not done.wait(0.02):
            replies.append(post(url, "embed", ids=ids))

    runs = [expected(folder)]
    with serving(link) as (url, service), ThreadPoolExecutor(2) as clients:
        running = [clients.submit(client) for _ in range(2)]
        try:
            wait_until(lambda: replies)
            transgnn.run(folder, "train.epochs=1")
            wait_until(lambda: service.current.switches == 1)
            runs.append(expected(folder))
            replies.append(post(url, "embed", ids=ids))
            transgnn.update(folder, *grown.written(tmp_path, *labelled[2]), "tolerance=0")
            (tmp_path / "next").symlink_to(tmp_path / "run")
            (tmp_path / "next").replace(link)
            wait_until(lambda: service.current.switches == 2)
            runs.append(expected(tmp_path / "run"))
            replies.append(post(url, "embed", ids=ids))
        finally:
            done.set()
        assert [x.result() for x in running] == [None, None]
    assert {x.status_code for x in replies} == {200}
    seen = {
        (x.headers[VERSION], runs.index([y["embedding"] for y in x.json()["results"]]))
        for x in replies
    }
    assert sorted(at for _, at in seen) == [0, 1, 2]


@contextmanager
def command(folder, *arguments):
    """Yield the address of `transgnn serve`, which has the token `secret`."""
    environment = os.environ | {"TRANSGNN_TOKEN": "secret"}
    with started("transgnn", "serve", folder, "--port", 0, *arguments, env=environment) as process:
        url = process.stdout.readline().strip()
        assert url.startswith("http://127.0.0.1:"), process.stderr.read()
        yield url, process


def assert_needs_the_token(url):
    assert requests.get(f"{url}/health").json() == {"status": "ok"}
    assert requests.get(f"{url}/openapi.json").status_code == 401
    assert post(url, "embed", {"Authorization": "Bearer wrong"}, ids=["n1"]).status_code == 401


@pytest.mark.slow
def test_schemathesis_finds_no_fault(labelled, tmp_path):
    with command(labelled[0]) as (url, _):
        assert_needs_the_token(url)
        # A request that fits the schema may still be wrong for the run, as an unknown column is.
        options = "--exclude-checks=positive_data_acceptance", "--max-examples=25", "--seed=0"
        token = "--header=Authorization: Bearer secret"
        run("schemathesis", "run", f"{url}/openapi.json", token, *options, cwd=tmp_path)


@pytest.mark.ray
@pytest.mark.slow
def test_ray_serve_gives_the_same_answers_and_leaves_nothing(labelled, server):
    folder, _, (nodes, edges) = labelled
    body = {"ids": list(nodes["name"]), "nodes": grown.rows(nodes), "edges": grown.rows(edges)}
    with command(folder, "cluster.address=local", "--max-replicas", 2) as (url, process):
        assert_needs_the_token(url)
        found = post(url, "predict", {"Authorization": "Bearer secret"}, **body).json()["results"]
        assert found == [
            pytest.approx(x, abs=1e-4) for x in post(server[0], "predict", **body).json()["results"]
        ]
        family = psutil.Process(process.pid).children(recursive=True)
        listening = (x for own in family for x in own.net_connections() if x.status == "LISTEN")
        assert {x.laddr.ip for x in listening} <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0
    wait_until(lambda: not any(map(is_alive, family)), 60)
