"""Tables with a column for each sample: noticing them, and turning them."""

import io

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn import datasets

import mahal
from mahal.columns.curves import holds_curves
from mahal.errors import InvalidOptionError, UnusableDataError
from mahal.tables import read_table

pytestmark = pytest.mark.filterwarnings("ignore::mahal.NoteWarning")

WAVELENGTHS = np.arange(900, 1100, 4.0)


@pytest.fixture
def spectra(rng):
    values = np.sin(WAVELENGTHS / 20) * rng.normal(1, 0.05, (40, 1)) + rng.normal(0, 0.01, (40, 50))
    return pd.DataFrame(values, [f"S{at}" for at in range(40)], WAVELENGTHS).round(5)


def as_workbook(frame):
    frame.to_excel(file := io.BytesIO())
    return file.getvalue()


SAVED = {
    "named axis": lambda frame: frame.rename_axis("nm").to_csv().encode(),
    "blank axis": lambda frame: frame.to_csv().encode(),
    "no header": lambda frame: frame.to_csv(header=False).encode(),
    "European": lambda frame: frame.to_csv(sep=";", decimal=",").encode(),
    "wavenumbers": lambda frame: frame.set_axis((1e7 / frame.index).round(2)).to_csv().encode(),
    "R": lambda frame: frame.rename(index="X{:g}".format).to_csv().encode(),
    "workbook": as_workbook,
    "Parquet": lambda frame: frame.reset_index(names="nm").to_parquet(),
}


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_curves_in_columns_are_noticed_and_score_as_rows_once_turned(spectra, saved):
    file = saved(spectra.T)
    assert "curves_in_columns" in [note.code for note in mahal.detect(file).notes]
    turned = mahal.detect(file, transpose=True, id="sample")
    assert turned.distance == approx(mahal.detect(spectra.to_numpy()).distance)
    assert "curves_in_columns" not in [note.code for note in turned.notes]


def test_ordinary_tables_are_not_taken_for_curves(spectra, rng):
    by_size = datasets.load_breast_cancer(as_frame=True).data.filter(regex="radius|perimeter|area")
    sensors = pd.DataFrame(rng.normal(size=(200, 1)).cumsum(axis=0) + rng.normal(0, 0.1, (200, 8))).add_prefix("t")
    tables = [
        spectra.to_csv(),
        spectra.set_axis(np.arange(2001, 2041)).to_csv(),
        by_size.drop_duplicates("mean radius").sort_values("mean radius").to_csv(index=False),
        sensors.to_csv(),
        sensors.set_axis(np.arange(200) / 2).rename_axis("time").to_csv(),
        sensors.set_axis(np.arange(200) * 5).rename_axis("elapsed_s").to_csv(),
        sensors.set_axis(pd.date_range("2024", periods=200)).to_csv(),
    ]
    assert [holds_curves(read_table(each.encode())) for each in tables] == [False] * len(tables)


def test_missing_codes_are_gaps_and_other_text_is_refused_with_its_line():
    file = b"nm,a,b\n400,1,2\n410,3,lost\n420,5,6\n"
    model = mahal.load({"features": ["400", "410", "420"], "mean": [0, 0, 0], "covariance": np.eye(3).tolist()})
    assert model.score(file, transpose=True, missing="lost").distance_squared == approx([35, 40])
    with pytest.raises(UnusableDataError, match="'b' has 'lost' in line 3"):
        model.score(file, transpose=True)
    with pytest.raises(InvalidOptionError, match=r"data\.T"):
        model.score(np.eye(3), transpose=True)
