"""Real data sets. Their credits are in ``README.md`` beside this file."""

from importlib.resources import files

import pandas as pd


def _read(name: str) -> pd.DataFrame:
    with (files(__name__) / name).open("rb") as stream:
        return pd.read_csv(stream)


def bodyfat() -> pd.DataFrame:
    """Percentage of body fat (``bodyfat``) and 13 body measurements of 252 men.

    Age is in years, weight in pounds, height in inches and circumferences in cm. Measured by
    Penrose, Nelson and Fisher (1985). Known oddities, such as one height of 29.5, are left in.
    """
    return _read("bodyfat.csv")


def tecator() -> pd.DataFrame:
    """Percentage of ``fat`` in 215 meat samples, then absorbance at 100 wavelengths in nm.

    By convention the first 172 rows train and the last 43 test. Recorded on a Tecator Infratec
    Food and Feed Analyzer; a publication that uses the data is to name the instrument and the
    company (Tecator).
    """
    return _read("tecator.csv")


def pima() -> pd.DataFrame:
    """Whether each of 200 Pima women has diabetes (``type``, Yes or No), and 7 measurements.

    They are pregnancies (``npreg``), plasma glucose (``glu``), diastolic pressure (``bp``),
    triceps skin fold (``skin``), ``bmi``, a pedigree score (``ped``) and ``age``. Collected by the
    US National Institute of Diabetes and Digestive and Kidney Diseases (Smith and others, 1988).
    These are the rows of ``Pima.tr`` in R's MASS.
    """
    return _read("pima.csv")


def produc() -> pd.DataFrame:
    """Gross state product (``gsp``) of 48 US states in each ``year`` from 1970 to 1986: 816 rows.

    The other columns are ``state``, ``region`` (a category), public capital (``pcap``) and its
    parts (``hwy``, ``water``, ``util``), private capital (``pc``), employment (``emp``) and the
    rate of unemployment (``unemp``). Compiled by Munnell (1990), and ``Produc`` in R's plm.
    """
    return _read("produc.csv").astype({"region": "category"})
