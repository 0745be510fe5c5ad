"""Labels and types of Python's tables, in the library and through the client alike."""

import datetime as dt
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx

import mahal
from mahal import errors
from mahal.options import DetectOptions, FitOptions
from tests.library.tables.saving import npy
from tests.servers import new_name

pytestmark = pytest.mark.filterwarnings("ignore::mahal.NoteWarning")
BACKWARDS = ["c", "b", "a"]


@pytest.fixture
def df(rng):
    return pd.DataFrame(rng.normal([10, 100, 1000], [1, 5, 30], (200, 3)), columns=list("abc"))


@pytest.fixture
def machines(df):
    return df.assign(a=df.a + np.repeat([0, 50], 100), k=np.repeat(["fridge", "oven"], 100))


@pytest.fixture
def client(server):
    with mahal.Client(server.url) as client:
        yield client


@pytest.fixture(params=["library", "client"])
def door(request):
    return mahal if request.param == "library" else request.getfixturevalue("client")


def scorer(door, data, **options):
    """The `score` of a model that is fitted on the data."""
    if door is mahal:
        return mahal.fit(data, **options).score
    return partial(door.score, door.fit(new_name(), data, **options).name)


@pytest.mark.parametrize("names", [list("abc"), range(3)])
def test_a_level_of_the_index_is_a_group_or_an_id(door, machines, names):
    indexed = machines.rename_axis("n").set_index("k", append=True).set_axis(names, axis=1)
    ovens = indexed.iloc[150:152].rename(index={"oven": "fridge"})
    scores = scorer(door, indexed, group_by="k")(ovens, id="n")
    assert (scores.group.to_pylist(), scores.id.to_pylist()) == (["fridge"] * 2, [150, 151])
    assert scores.is_outlier.all() and len(scores.features) == 3 and scores.to_pandas().index.equals(ovens.index)


def test_a_level_is_no_feature_and_yields_to_a_column(door, df, rng):
    indexed = df.set_axis(pd.Index(rng.normal(size=200), name="t"))
    scores = door.detect(indexed)
    assert (scores.features, scores.notes) == (("a", "b", "c"), mahal.detect(df).notes)
    assert door.detect(indexed.assign(t="x"), id="t").id[0].as_py() == "x"
    assert scorer(door, df)(indexed.set_axis(range(3), axis=1)).distance == approx(scorer(door, df)(df).distance)


def test_an_infinite_cell_is_not_a_missing_one(door, df):
    assert scorer(door, df)([np.inf, 100, 1000]).is_outlier.tolist() == [True]
    assert door.distances([[1, np.inf]], to=[[1, np.inf], [1, 2]], metric="hamming").distances.tolist() == [[0, 1]]


def test_keys_have_no_order_but_a_frames_labels_do(door, df):
    score = scorer(door, df.to_numpy())
    for keyed in df.iloc[0].to_dict(), df.to_dict("records"), df.to_dict("list"):
        with pytest.raises(errors.UnusableDataError, match="no order"):
            score(keyed)
    for ordered in df[:2], list(df[:2].itertuples(index=False)), [df.iloc[0], df.iloc[1]]:
        assert score(ordered).distance == approx(score(df.to_numpy()[:2]).distance)
    assert door.distances(df.to_numpy()[:1], to=df[:1], metric="euclidean").distances.tolist() == [[0]]


ROWS = {
    "series": lambda frame: frame.iloc[0],
    "list of series": lambda frame: [frame.iloc[at] for at in range(3)],
    "namedtuple": lambda frame: next(frame.itertuples(index=False)),
    "namedtuples with the index": lambda frame: list(frame[:3].itertuples()),
    "NumPy record": lambda frame: frame.to_records(index=False)[0],
}


@pytest.mark.parametrize("form", ROWS)
def test_a_row_is_matched_by_its_labels(door, df, form):
    score = scorer(door, df)
    scores = score(ROWS[form](df[BACKWARDS]))
    assert scores.n_rows in (1, 3) and scores.distance == approx(score(df).distance[: scores.n_rows])


def test_a_series_is_a_row_or_a_column_as_the_model_has_it(door, df, machines):
    assert scorer(door, df[["a"]])(df.a).n_rows == 200 and scorer(door, df[["a"]])(df.iloc[0]).n_rows == 1
    assert scorer(door, machines, group_by="k")(machines.iloc[150]).group.to_pylist() == ["oven"]


def test_a_label_that_a_row_repeats_is_refused(df):
    with pytest.raises(errors.UnusableDataError, match="twice"):
        mahal.fit(df).score([df.iloc[0][["a", "a", "b", "c"]]])


def test_numbered_columns_keep_their_positions(door, df):
    numbered = pd.DataFrame(df.to_numpy())
    moved, score = numbered[[2, 0, 1]], scorer(door, numbered)
    expected = score(numbered).distance
    assert score(moved).distance == approx(expected) and scorer(door, moved)(numbered).distance == approx(expected)
    for row in moved.iloc[0], [moved.iloc[0]], next(numbered.itertuples(index=False)):
        assert score(row).distance == approx(expected[:1])


def test_a_labelled_covariance_is_matched_by_name(door, df):
    rows, plain = df[:4], df.cov().to_numpy()
    expected = mahal.distances(rows, covariance=plain).distances
    for labelled in df[BACKWARDS].cov(), df.cov().loc[BACKWARDS], pl.from_pandas(df[BACKWARDS].cov()):
        assert door.distances(rows, covariance=labelled).distances == approx(expected)
    two = mahal.distances(rows[["a", "b"]], covariance=plain[:2, :2]).distances
    for choice in {"exclude": ["c"]}, {"features": ["b", "a"]}:
        assert door.distances(rows, covariance=df[BACKWARDS].cov(), **choice).distances == approx(two)
    with pytest.raises(errors.UnusableDataError, match="no column 'z'"):
        door.distances(rows, covariance=df.rename(columns={"c": "z"}).cov())


def test_a_known_mean_and_covariance_are_matched_by_name(door, df):
    document = {"mean": df.mean(), "covariance": df[BACKWARDS].cov()}
    load = mahal.load if door is mahal else partial(door.put, new_name())
    model = load(document)
    assert model.features == ("a", "b", "c") and model.covariance == approx(df.cov().to_numpy())
    assert load(document | {"features": BACKWARDS}).mean == approx(df[BACKWARDS].mean().to_numpy())
    with pytest.raises(errors.InvalidOptionError, match="no label 'c'"):
        load(document | {"covariance": df[["a", "b"]].cov()})


LONG_DOUBLES = {
    "frame": lambda df: df.astype(np.longdouble).assign(site="east"),
    "objects": lambda df: df.assign(a=pd.Series(list(df.a.to_numpy(np.longdouble)), dtype=object)),
    "complex": lambda df: df.assign(wave=df.a.to_numpy(np.clongdouble) * 1j),
    "array": lambda df: df.to_numpy(np.longdouble),
    "rows": lambda df: list(df.to_numpy(np.longdouble)),
    "columns": lambda df: {name: df[name].to_numpy(np.longdouble) for name in df},
    "records": lambda df: df.astype(np.longdouble).to_records(index=False),
    "npy": lambda df: npy(df.to_numpy(np.longdouble)),
}


@pytest.mark.parametrize("form", LONG_DOUBLES)
def test_long_doubles_are_numbers(door, df, form):
    assert door.detect(LONG_DOUBLES[form](df)).p_value == approx(mahal.detect(df).p_value)


def test_periods_and_intervals_are_labels(door, df):
    frame = df.assign(year=pd.PeriodIndex(["2020", "2021", None, "2023"] * 50, freq="Y"))
    frame["band"] = pd.cut(np.arange(200), [-1, 99, 199])
    scores = door.detect(frame, id="year", group_by="band")
    assert scores.id[:3].to_pylist() == ["2020", "2021", None]
    assert scores.model.groups.labels == ("(-1, 99]", "(99, 199]")
    assert door.detect(frame).features == ("a", "b", "c")


@pytest.mark.parametrize("codes", [[10, 20, 35], ["10", "20", "35"]])
def test_categories_are_features_only_when_named(door, df, rng, codes):
    frame = df.assign(k=pd.Categorical(rng.choice(codes, 200)))
    scores = door.detect(frame)
    assert scores.features == ("a", "b", "c") and scores.model.categories == ("k",)
    named = door.detect(frame, features=["a", "k"])
    assert named.distance == approx(mahal.detect(frame[["a", "k"]].astype(float)).distance)
    assert door.detect(frame, group_by="k").group.to_pylist() == frame.k.tolist()
    with pytest.raises(errors.UnusableDataError, match="holds this model's groups"):
        scorer(door, frame, group_by="k")(frame.rename(columns={"k": "kind"}))


@pytest.mark.parametrize("options", [{}, {"explain": True}, {"explain": True, "top": 2}, {"explain": True, "top": 0}])
@pytest.mark.parametrize("ids", [np.arange(200) + 2**60, pd.date_range("2020", periods=200, tz="Europe/Paris")])
def test_the_clients_scores_are_the_librarys(client, df, ids, options):
    frame = df.assign(i=ids, day=[dt.date(2020, 1, 1), dt.date(2020, 1, 2)] * 100)
    frame.loc[7, "c"], frame.loc[9, "b"], frame.loc[9, "a"], frame.loc[11, "a"] = 5000, 900, np.nan, np.inf
    choices, options = {"features": list("abc"), "group_by": "day"}, options | {"id": "i"}
    for remote, own in (
        (scorer(door, frame, **choices)(frame, **options) for door in (client, mahal)),
        (door.detect(frame, **choices, **options) for door in (client, mahal)),
    ):
        assert (remote.features, remote.id, remote.group) == (own.features, own.id, own.group)
        pd.testing.assert_frame_equal(remote.to_pandas(), own.to_pandas())
        if own.explanations is not None:
            for part in "rows", "values", "contributions", "expected":
                np.testing.assert_allclose(getattr(remote.explanations, part), getattr(own.explanations, part))


def test_long_integer_groups_survive_in_records(door, machines):
    records = machines.assign(k=np.repeat([2**60, 2**60 + 1], 100)).to_dict("records")
    scores = scorer(door, records, group_by="k")(records[99:101])
    assert scores.group.to_pylist() == [2**60, 2**60 + 1] and scores.is_scored.all()


def test_threads_save_to_one_path(df, tmp_path):
    model, path = mahal.fit(df), tmp_path / "model.json"
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(model.save, [path] * 400))
    assert list(tmp_path.iterdir()) == [path] and mahal.load(path).mean == approx(model.mean)


def test_options_are_given_one_way(df):
    for function, options in (mahal.detect, DetectOptions()), (mahal.fit, FitOptions()):
        with pytest.raises(errors.InvalidOptionError, match="'alpha'"):
            function(df, options, alpha=0.5)


def test_polars_types_that_arrow_lacks(df):
    frame = pl.from_pandas(df).with_columns(pl.col("c").cast(pl.Int128), i=pl.lit(2**100, pl.Int128))
    scores = mahal.detect(frame, id="i")
    assert scores.distance == approx(mahal.detect(df.astype({"c": int})).distance)
    assert scores.id[0].as_py() == str(2**100) and mahal.detect(frame["c"]).features == ("c",)
    with pytest.raises(errors.UnsupportedFormatError, match=r"\.collect\(\)"):
        mahal.detect(frame.lazy())


def test_text_that_is_no_path(door, df):
    model = mahal.fit(df)
    assert mahal.load(model.to_json().decode()).mean == approx(model.mean)
    for text in df.to_csv(), df[:1].to_csv(), df.to_json():
        with pytest.raises(errors.UnsupportedFormatError, match="as bytes"):
            door.detect(text)
    with pytest.raises(FileNotFoundError):
        door.detect("absent.csv")


def test_a_result_frame_is_like_its_arrow_table_and_shares_nothing(df):
    scores = mahal.detect(df.set_axis(df.index[::-1]), method="classical")
    first = scores.to_pandas()
    pd.testing.assert_frame_equal(first, scores.to_arrow().to_pandas().set_axis(df.index[::-1]))
    first.columns.name = "changed"
    first.iloc[0, 1] = -1
    assert scores.to_pandas().columns.name is None and scores.distance_squared[0] > 0
