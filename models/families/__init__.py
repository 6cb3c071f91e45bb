"""The families of response, a file for each. A new one is a subclass of :class:`Family`."""

from bayesift.custom_steps.base.family import Parameter
from bayesift.models.families.base import Family, UnseenEffects, Values, are_counts
from bayesift.models.families.choice import FAMILIES, choose_family, describe_family, family_from
from bayesift.models.families.log_link import LogLinkFamily
from bayesift.models.families.ordinal import Ordinal

__all__ = [
    "FAMILIES",
    "Family",
    "LogLinkFamily",
    "Ordinal",
    "Parameter",
    "UnseenEffects",
    "Values",
    "are_counts",
    "choose_family",
    "describe_family",
    "family_from",
]
