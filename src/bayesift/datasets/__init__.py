"""Real data sets. Their credits are in ``README.md`` beside this file."""

from importlib.resources import files

import numpy as np
import pandas as pd


def _read(name: str) -> pd.DataFrame:
    with (files(__name__) / name).open("rb") as stream:
        return pd.read_csv(stream)


def bodyfat() -> pd.DataFrame:
    """Percentage of body fat (``bodyfat``) and 13 body measurements of 252 men.

    Age is in years, weight in pounds, height in inches and circumferences in cm. Measured by
    Penrose, Nelson and Fisher (1985). Known oddities, such as one height of 29.5, are left in.

    Returns
    -------
    DataFrame
        A fresh copy of the 252 rows.
    """
    return _read("bodyfat.csv")


def tecator() -> pd.DataFrame:
    """Percentage of ``fat`` in 215 meat samples, then absorbance at 100 wavelengths in nm.

    By convention the first 172 rows train and the last 43 test. Recorded on a Tecator Infratec
    Food and Feed Analyzer; a publication that uses the data is to name the instrument and the
    company (Tecator).

    Returns
    -------
    DataFrame
        A fresh copy of the 215 rows.
    """
    return _read("tecator.csv")


def election() -> pd.DataFrame:
    """The expected ``vote`` of 944 people in the 1996 US election: 0 for Clinton, 1 for Dole.

    From the American National Election Studies, and ``anes96`` in statsmodels. The other columns:

    - ``popul``: the population of the person's place in thousands; ``logpopul``: log(popul + 0.1)
    - ``TVnews``: how many times a week they watch the news on television
    - ``selfLR``, ``ClinLR``, ``DoleLR``: where they place themselves, Clinton and Dole, from 1
      (extremely liberal) to 7 (extremely conservative)
    - ``PID``: their party, from 0 (strong Democrat) to 6 (strong Republican)
    - ``age`` in years; ``educ``, from 1 (eight grades or fewer) to 7 (a doctorate); and the
      household's ``income``, from 1 (under $3,000) to 24 ($105,000 or more)

    Returns
    -------
    DataFrame
        A fresh copy of the 944 rows.
    """
    voters = _read("election.csv")
    return voters.assign(logpopul=np.log(voters["popul"] + 0.1))


def produc() -> pd.DataFrame:
    """Gross state product (``gsp``) of 48 US states in each ``year`` from 1970 to 1986: 816 rows.

    The other columns are ``state``, ``region`` (a category), public capital (``pcap``) and its
    parts (``hwy``, ``water``, ``util``), private capital (``pc``), employment (``emp``) and the
    rate of unemployment (``unemp``). Compiled by Munnell (1990), and ``Produc`` in R's plm.

    Returns
    -------
    DataFrame
        A fresh copy of the 816 rows.
    """
    return _read("produc.csv").astype({"region": "category"})


def smokers() -> pd.DataFrame:
    """1,629 US smokers who were examined in 1971 and followed up (NHEFS), with missing values.

    - ``gain``: the change in weight from 1971 to 1982, in kg
    - ``quit``: whether they had stopped smoking by 1982; ``died``: whether they had died by 1992
    - in 1971: ``sex``, ``age``, ``weight`` (kg), ``height`` (cm), ``cigarettes`` a day,
      ``years_smoked``, ``exercise`` in recreation, ``activity`` in a usual day, ``cholesterol``
      (mg/100 ml), and ``education``, from 1 (eight grades or fewer) to 5 (college or more)

    Returns
    -------
    DataFrame
        A fresh copy of the 1,629 rows.
    """
    return _read("smokers.csv")


def liver() -> pd.DataFrame:
    """418 patients of the Mayo Clinic with primary biliary cirrhosis, with missing values.

    ``time`` is the days of follow-up, and ``died`` is 1 if it ended in death. A transplant counts
    as censoring. The last 106 patients were not in the trial, and lack most measurements. At entry:

    - ``drug``: 1 for D-penicillamine, 0 for placebo; ``age`` in years; ``sex``
    - 1 if present: ``ascites``, ``hepato`` (an enlarged liver), ``spiders`` (in the skin)
    - ``edema``: 0 for none, 0.5 if untreated or cured, 1 if it resists diuretics
    - ``bili`` (bilirubin), ``chol`` and ``trig`` in mg/dl, ``albumin`` in g/dl, urine ``copper`` in
      µg a day, the enzymes ``alk_phos`` and ``ast``, the ``platelet`` count, and ``protime``, the
      time that blood takes to clot
    - ``stage``: the histologic stage, from 1 to 4

    From Dickson, Grambsch, Fleming, Fisher and Langworthy (1989), under CC BY 4.0.

    Returns
    -------
    DataFrame
        A fresh copy of the 418 rows.
    """
    return _read("liver.csv")


def meuse() -> pd.DataFrame:
    """``zinc`` in the topsoil, in mg/kg, at 155 places on a flood plain of the river Meuse.

    - ``x`` and ``y``: easting and northing, in metres on the Dutch grid
    - ``elevation`` above the river's bed and ``distance`` to the river, in metres
    - ``organic``: the percentage of organic matter, which two rows lack
    - ``flooding``: once in 2, 10 or 50 years; ``soil``: one of three types; ``lime``: 1 if present

    Collected by Rikken and Van Rijn (1993), and ``meuse`` in R's sp.

    Returns
    -------
    DataFrame
        A fresh copy of the 155 rows.
    """
    return _read("meuse.csv").astype({"flooding": "category", "soil": "category"})


def rainfall() -> pd.DataFrame:
    """Australia's yearly rain and the monthly Southern Oscillation Index, from 1900 to 2005.

    - ``east`` and ``north``: the year's rain over that part of the country, in mm
    - ``Jan`` to ``Dec``: the index, a standardised difference in air pressure between Tahiti and
      Darwin. It is low during El Niño

    From the Australian Bureau of Meteorology, and ``bomsoi`` in R's DAAG.

    Returns
    -------
    DataFrame
        A fresh copy of the 106 rows, indexed by ``year``.
    """
    return _read("rainfall.csv").set_index("year")
