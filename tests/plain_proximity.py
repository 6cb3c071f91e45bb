"""Simulated maps and trees, with the dense matrices that describe them."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

TERMS = ["a", "b", "c"]


def table_under(K, rng, effects=(0.6, 0.25, 0.0), rho=0.7):
    """Columns and a response that each follow K by themselves."""
    V = rho * K / K.diagonal().mean() + (1 - rho) * np.eye(len(K))
    drawn = np.linalg.cholesky(V) @ rng.standard_normal((len(K), 4))
    return pd.DataFrame(drawn[:, :3], columns=TERMS).assign(y=drawn[:, :3] @ effects + drawn[:, 3])


def plots(seed, n=40, places=34, **options):
    """Rows on a square of side 1,000, of which some share a place, and their distances."""
    rng = np.random.default_rng(seed)
    xy = 1000 * rng.random((places, 2))[np.arange(n) % places]
    distances = cdist(xy, xy)
    data = table_under(np.exp(-distances / 250), rng, **options)
    return data.assign(east=xy[:, 0], north=xy[:, 1]), distances


def species(seed, n=40, tips=30, **options):
    """Rows of species, some repeated, and the labelled covariance of a tree with three more."""
    rng = np.random.default_rng(seed)
    paths = rng.integers(2, size=(tips + 3, 7))
    shared = (paths[:, None] == paths).cumprod(axis=2) @ rng.uniform(1, 9, 7)
    names = [f"Genus species{i}" for i in range(len(paths))]
    tip = np.arange(n) % tips
    data = table_under(shared[np.ix_(tip, tip)], rng, **options)
    return data.assign(species=np.array(names)[tip]), pd.DataFrame(shared, names, names)


def over_rows(K, data):
    return K.loc[data["species"], data["species"]].to_numpy()


def great_circles(lon, lat):
    """In km, by the haversine formula."""
    lon, lat = np.radians(np.asarray(lon)), np.radians(np.asarray(lat))
    half = np.sin((lat[:, None] - lat) / 2) ** 2
    half += np.outer(np.cos(lat), np.cos(lat)) * np.sin((lon[:, None] - lon) / 2) ** 2
    return 2 * 6371.0088 * np.arcsin(np.sqrt(half))
