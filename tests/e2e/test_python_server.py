"""The Python model server by itself: scikit-learn's conventions, bad input, and its HTTP."""

import contextlib
import json
import pickle
import random
import socket

import pytest
from sklearn.datasets import load_iris
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from harness import wait_for
from model_server import load_failure, python_serving
from sklearn_models import customers, fit_pipeline, saved

GOOD = {"age": 30, "spend": 12.5, "city": "Zürich"}

# It gives back the first value of each row, unless that asks for something else.
ECHO = """
import os, time

class Echo:
    def predict(self, rows):
        if rows[0][0] == "crash":
            raise ZeroDivisionError("on purpose")
        if rows[0][0] == "wait":
            os.mkdir(rows[0][1])
            while os.path.exists(rows[0][1]):
                time.sleep(0.01)
        return [row[0] for row in rows]
"""
ECHO_PICKLE = b"cecho_model\nEcho\n)R."


def body_of(instances, **more):
    return json.dumps({"instances": instances} | more)


@pytest.fixture(scope="module")
def pipeline():
    return fit_pipeline()


@pytest.fixture(scope="module")
def server(tmp_path_factory, pipeline):
    with python_serving("sklearn", saved(tmp_path_factory.mktemp("model"), pipeline)) as running:
        yield running


@pytest.fixture(scope="module")
def echo_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("echo")
    (folder / "echo_model.py").write_text(ECHO)
    (folder / "model.pkl").write_bytes(ECHO_PICKLE)
    return folder


@pytest.fixture(scope="module")
def echo(echo_folder):
    with python_serving("sklearn", echo_folder) as running:
        yield running


def test_a_pipeline_takes_objects_and_arrays(server, pipeline):
    frame, _ = customers()
    expected = pipeline.predict(frame).tolist()
    assert set(expected) == {"yes", "no"}
    assert server.predict(frame.to_dict("records")) == expected
    assert server.predict(frame.values.tolist()) == expected
    assert server.predict(frame.drop(columns="id").assign(more=1).to_dict("records")) == expected
    assert server.predict([]) == []


def test_null_is_missing_and_probabilities_can_be_asked_for(server, pipeline):
    frame = customers()[0][:1].assign(spend=float("nan"))
    row = frame.to_dict("records")[0] | {"spend": None}
    answer = server.ask("POST", "/predict", body_of([row], parameters={"probabilities": True}))
    expected = pipeline.predict_proba(frame)[0].tolist()
    assert json.loads(answer.text)["predictions"] == [pytest.approx(expected)]


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (GOOD | {"age": "old"}, 'field "age": '),
        (GOOD | {"city": "Atlantis"}, 'field "city": Found unknown categories'),
        (GOOD | {"spend": [1, 2]}, 'field "spend": '),
        (GOOD | {"spend": 1e999}, 'field "spend": '),
        ({"age": 30, "city": "Rome"}, 'field "spend": it is absent'),
        ([1, "old", 3, "Rome"], 'field "age": '),
        ([1, 2], "the model takes 4 values, and this has 2"),
    ],
)
def test_a_bad_instance_is_named_with_its_field(server, bad, words):
    message = server.refusal(400, body_of([GOOD] * 5 + [bad, GOOD, bad]))
    assert message.startswith(f"instances[5]: {words}")


def test_a_plain_pickle_of_a_model_without_column_names(tmp_path):
    rows, labels = load_iris(return_X_y=True)
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(DecisionTreeClassifier().fit(rows, labels)))
    with python_serving("sklearn", tmp_path) as iris:
        assert iris.predict(rows.tolist()) == labels.tolist()
        assert "instances[0]: field 2: " in iris.refusal(400, body_of([[1, 2, "x", 4]]))
        assert "without column names" in iris.refusal(400, body_of([{"a": 1}]))


def test_a_pipeline_for_texts(tmp_path):
    model = make_pipeline(CountVectorizer(), MultinomialNB()).fit(["so good", "so bad"], [1, 0])
    with python_serving("sklearn", saved(tmp_path, model)) as texts:
        assert texts.predict(["bad film", "good film"]) == [0, 1]
        assert "instances[1]: " in texts.refusal(400, body_of(["good", 7]))


def test_answers_are_strict_json_and_exact(echo):
    assert echo.predict([[2**63 - 1], [7], [-(2**53)]]) == [str(2**63 - 1), 7, -(2**53)]
    assert echo.predict([[2**53 + 1, 0.5]]) == [str(2**53 + 1)]
    for value in (float("nan"), float("inf")):
        message = echo.refusal(400, body_of([[1.5], [value]]))
        assert message == f"instances[1]: its prediction holds {value}, which JSON cannot carry"
    assert "ZeroDivisionError: on purpose" in echo.refusal(500, body_of([["crash"]]))


def test_loading_writes_nothing_beside_the_model(echo, echo_folder):
    assert sorted(path.name for path in echo_folder.iterdir()) == ["echo_model.py", "model.pkl"]


def test_bad_requests_are_refused_in_googles_shape(echo):
    assert "line 1 column 15" in echo.refusal(400, '{"instances": }')
    assert "must be an object" in echo.refusal(400, "[1]")
    assert 'no "instances"' in echo.refusal(400, "{}")
    assert "must be an array" in echo.refusal(400, body_of(3))
    assert "too deeply" in echo.refusal(400, "[" * 100_000)
    assert "16 MiB" in echo.refusal(413, "", headers={"Content-Length": str(2**40)})
    echo.refusal(400, "", headers={"Content-Length": "-1"})
    echo.refusal(431, "", headers={"Long": "x" * 70_000})
    echo.refusal(404, "", path="/elsewhere")
    echo.refusal(405, None, method="GET")


def test_a_connection_is_kept_and_takes_chunks(echo):
    with echo.connect() as connection:
        first = connection.sock
        for body in (body_of([[1]]), iter([b'{"instances"', b": [[1]]}"]), body_of([[1]])):
            connection.request("POST", "/predict", body)
            assert json.load(connection.getresponse()) == {"predictions": [1]}
        assert connection.sock is first


def test_mangled_requests_get_an_answer_or_a_close_and_never_a_traceback(echo_folder, capfd):
    body = b'{"instances": [[1, "a"], [{"b64": "AA=="}, null]]}'
    requests = [
        b"POST /predict HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body),
        b"POST /predict HTTP/1.1\r\nTransfer-Encoding: chunked\r\nExpect: 100-continue\r\n\r\n"
        b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body),
    ]
    rng = random.Random(1)
    with python_serving("sklearn", echo_folder) as server:
        for _ in range(1000):
            data = bytearray(rng.choice(requests))
            for _ in range(rng.randint(1, 3)):
                at = rng.randrange(len(data))
                data[at : at + rng.randint(0, 2)] = rng.choices(b'\r\n :;0f9-"[]{}\0\xff', k=1)
            with server.socket() as client, contextlib.suppress(ConnectionResetError):
                client.sendall(data)
                client.shutdown(socket.SHUT_WR)
                assert client.recv(9) in (b"", b"HTTP/1.1 ")
    assert "Traceback" not in capfd.readouterr().err


def test_sigterm_finishes_what_is_under_way(echo_folder, tmp_path):
    busy = tmp_path / "busy"
    with python_serving("sklearn", echo_folder) as server, server.connect() as idle:
        with server.connect() as slow:
            slow.request("POST", "/predict", body_of([["wait", str(busy)]]))
            wait_for(busy.exists, "the prediction to begin")
            assert server.ask("GET", "/health").status == 200
            server.process.terminate()
            assert idle.sock.recv(1) == b""
            busy.rmdir()
            response = slow.getresponse()
            assert json.load(response) == {"predictions": ["wait"]}
            assert response.getheader("Connection") == "close"
        assert server.process.wait(60) == 0


@pytest.mark.parametrize(
    ("name", "contents", "words"),
    [
        ("weights.h5", b"", "needs model.joblib or model.pkl, and holds weights.h5"),
        ("model.joblib", b"version https://git-lfs", "model.joblib is damaged, or is not a pickle"),
        ("model.pkl", pickle.dumps({"a": [1] * 99})[:40], "model.pkl is damaged"),
        ("model.pkl", pickle.dumps({}), "holds a dict, which has no predict()"),
        ("model.pkl", ECHO_PICKLE, "No module named 'echo_model'. Put that module beside"),
        ("model.pkl", b"c__main__\nMine\n)R.", "Define it in a module"),
    ],
    ids=["absent", "text", "cut", "dict", "module", "main"],
)
def test_the_last_line_says_why_a_model_cannot_load(tmp_path, name, contents, words):
    (tmp_path / name).write_bytes(contents)
    line = load_failure("sklearn", tmp_path)
    assert line.startswith("The model cannot be loaded: ")
    assert words in line
