"""What `train` makes of each column: its type, its gaps, its statistics, and the label."""

import json

import numpy as np
import pytest

from harness import labelled, predict, refusal, run, run_json, write_csv

QUICKLY = ("--algorithm", "linear", "--epochs", 2, "--threads", 1)


class Trained:
    """A model of the rows, with what `train` said and the schema that it stored."""

    def __init__(self, folder, rows, *flags, target="churned"):
        self.data, self.model = write_csv(folder / "rows.csv", rows), folder / "model"
        flags = (*QUICKLY, "--out", self.model, "--overwrite", "--json", *flags)
        done = run("train", self.data, "--target", target, *flags)
        self.report, self.result = done.stderr, json.loads(done.stdout)
        schema = json.loads((self.model / "model.json").read_text())["schema"]
        self.label = schema["label"]
        self.columns = {column["name"]: column for column in schema["columns"]}


def refused(folder, rows, *flags, target="churned"):
    data = write_csv(folder / "rows.csv", rows)
    return refusal("train", data, "--target", target, *QUICKLY, "--out", folder / "none", *flags)


def with_column(name, values, rows=None):
    """Rows whose column `name` cycles through the values."""
    rows = rows or labelled(120)
    return [row | {name: values[i % len(values)]} for i, row in enumerate(rows)]


def test_codes_stay_distinct_categories_unless_overridden(tmp_path):
    rows = with_column("agent", ["007", "07", "7"])
    trained = Trained(tmp_path, rows)
    assert sorted(trained.columns["agent"]["values"]) == ["007", "07", "7"]
    assert "number: age, usage\n  category: plan, agent\n" in trained.report
    assert "--column 'agent=number'" in trained.report

    rows = with_column("agent", ["007", "07", "10"])
    flags = ("--column", "agent=number", "--column", "age=category", "--validation", 0)
    trained = Trained(tmp_path, rows, *flags)
    assert trained.columns["agent"]["mean"] == 8
    assert trained.columns["age"]["kind"] == "category"


def test_types_come_from_the_whole_file(tmp_path):
    rows = with_column("part", [1, 2, 3], labelled(100) * 150) + with_column(
        "part", ["A1", "B2"], labelled(100) * 20
    )
    trained = Trained(tmp_path, rows)
    assert sorted(trained.columns["part"]["values"]) == ["1", "2", "3", "A1", "B2"]
    assert '"part" is read as categories, because 2,000 of its values' in trained.report


def test_missing_words_are_gaps_among_numbers_and_values_among_text(tmp_path):
    words = ["", "NA", "N/A", "?", "null", "NaN"]
    rows = with_column("size", [*words, 1, 2, 3, 6], with_column("land", [*words, "DE"]))
    trained = Trained(tmp_path, rows, "--strict", "--validation", 0)
    size, land = trained.columns["size"], trained.columns["land"]
    assert (size["kind"], size["mean"], size["has_gaps"]) == ("number", 3, True)
    assert sorted(land["values"]) == sorted([*words, "DE"])
    assert "warning" not in trained.report


def test_a_stray_word_is_a_gap_with_a_warning_or_refused_when_strict(tmp_path):
    rows = labelled(120)
    rows[7]["usage"], rows[90]["usage"] = "lots", "#DIV/0!"
    trained = Trained(tmp_path, rows, "--validation", 0)
    assert 'column "usage" has 2 value(s) that are not numbers' in trained.report
    assert f'first "lots" at {trained.data} line 9' in trained.report
    numbers = [row["usage"] for row in rows if not isinstance(row["usage"], str)]
    assert trained.columns["usage"]["mean"] == pytest.approx(np.mean(numbers), rel=1e-12)
    assert 'line 9, column "usage": "lots" is not a number' in refused(tmp_path, rows, "--strict")


def test_statistics_are_in_double_precision(tmp_path):
    rows = labelled(200)
    for row in rows:
        row["at"] = 1_700_000_000_000 + (row["churned"] == "yes")
        del row["age"], row["usage"], row["plan"]
    trained = Trained(tmp_path, rows, "--validation", 0, "--epochs", 60)
    assert trained.columns["at"]["scale"] == pytest.approx(np.std([r["at"] % 2 for r in rows]))
    assert run_json("evaluate", trained.model, trained.data)["accuracy"] == 1


def test_means_and_vocabularies_come_from_the_training_rows_alone(tmp_path):
    """Row i holds 2**i, so the mean spells out which rows were counted."""
    rows = [{"bit": 2**i, "tag": f"t{i // 2}", "churned": "ab"[i % 2]} for i in range(24)]
    splits = []
    for seed in 1, 2:
        trained = Trained(tmp_path, rows, "--validation", 0.5, "--seed", seed)
        total = round(trained.columns["bit"]["mean"] * 12)
        counted = [row for row in rows if total & row["bit"]]
        assert sorted(row["churned"] for row in counted) == ["a"] * 6 + ["b"] * 6
        assert set(trained.columns["tag"]["values"]) == {row["tag"] for row in counted}
        assert trained.columns["bit"]["scale"] == pytest.approx(np.std([r["bit"] for r in counted]))
        splits.append(total)
    assert splits[0] != splits[1]


@pytest.mark.parametrize("bad", ["", "NaN", "inf", "1e999", "?"])
def test_a_row_without_a_finite_label_is_dropped_and_counted(tmp_path, bad):
    rows = labelled(60, "spend")
    rows[3]["spend"] = rows[20]["spend"] = bad
    trained = Trained(tmp_path, rows, "--validation", 0, target="spend")
    assert trained.result["rows"] == {"training": 58, "validation": 0, "dropped": 2}
    assert f'dropped 2 row(s) without a label in "spend", first at {trained.data} line 5' in (
        trained.report
    )
    labels = [row["spend"] for row in rows if row["spend"] != bad]
    assert trained.label["mean"] == pytest.approx(np.mean(labels), rel=1e-12)


@pytest.mark.parametrize(
    ("values", "classes", "words"),
    [
        (["yes", "no", ""], ["no", "yes"], "dropped 40 row(s)"),
        (["yes", "no", "NA"], ["NA", "no", "yes"], '"NA" is one of its classes'),
        (["yes", "no", "Yes"], ["Yes", "no", "yes"], 'has both "Yes" and "yes"'),
        (["True", "FALSE", "true"], ["FALSE", "True"], "2 classes"),
        (["10", "2", "2.0", "1"], ["1", "2", "10"], "--task regression takes them as numbers"),
        (["007", "07", "7"], ["007", "07", "7"], "3 classes"),
    ],
)
def test_classes(tmp_path, values, classes, words):
    trained = Trained(tmp_path, with_column("churned", values))
    assert trained.result["classes"] == classes
    assert words in trained.report


def test_classes_that_differ_by_rounding_are_one(tmp_path):
    rows = with_column("churned", [0.3, 0.1 + 0.2, "07", 0.5])
    trained = Trained(tmp_path, rows, "--task", "classification")
    assert trained.result["classes"] == ["0.3", "0.5", "7"]


@pytest.mark.parametrize(
    ("values", "flags", "words"),
    [
        (["yes"], (), '"yes" on every row'),
        ([""], (), "has no values"),
        (["yes", "no"], ("--task", "regression"), "regression needs numbers"),
        ([f"id{i}" for i in range(120)], (), "120 different values in 120 rows"),
    ],
)
def test_a_label_that_cannot_be_learnt_is_refused(tmp_path, values, flags, words):
    assert words in refused(tmp_path, with_column("churned", values), *flags)


def test_too_many_classes_are_refused(tmp_path):
    rows = [{"x": i, "churned": f"k{i // 3}"} for i in range(30_003)]
    assert "more than 10000 classes" in refused(tmp_path, rows)


@pytest.mark.parametrize(
    ("target", "disguise"),
    [("churned", {"yes": "gone", "no": "here"}.get), ("spend", lambda spend: spend * 100)],
)
def test_the_label_under_another_name_is_warned_of(tmp_path, target, disguise):
    rows = [row | {"copy": disguise(row[target])} for row in labelled(300, target)]
    trained = Trained(tmp_path, rows, target=target)
    assert f'column "copy" alone predicts "{target}"' in trained.report
    assert trained.report.count("alone predicts") == 1
    assert target not in trained.columns
    assert "warning" not in Trained(tmp_path, rows, "--ignore", "copy", target=target).report


def test_columns_that_carry_nothing_are_left_out_aloud_and_not_needed_later(tmp_path):
    rows = [r | {"name": f"n{i}", "same": 1, "none": ""} for i, r in enumerate(labelled(120))]
    trained = Trained(tmp_path, rows)
    for name in "name", "same", "none":
        assert f'column "{name}" is left out' in trained.report
    bare = write_csv(tmp_path / "bare.csv", labelled(120))
    assert predict(trained.model, bare) == predict(trained.model, trained.data)


@pytest.mark.parametrize(
    ("target", "flags", "words"),
    [
        ("chruned", (), 'no column "chruned"; did you mean "churned"?'),
        ("churned", ("--ignore", "agee"), 'did you mean "age"?'),
        ("churned", ("--column", "zzz=number"), "it has age, usage, plan, churned"),
        ("churned", ("--ignore", "churned"), "--ignore names the target"),
        ("churned", ("--ignore", "age,usage,plan"), "no column is left"),
    ],
)
def test_a_wrong_column_is_named(tmp_path, target, flags, words):
    assert words in refused(tmp_path, labelled(30), *flags, target=target)
