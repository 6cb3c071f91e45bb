"""Noise structures: how the errors of a response's rows depend on each other.

A new structure is a subclass of :class:`Noise`. It is passed to a fit as ``noise=``, or else
:func:`noise_of` builds it from what is known of the rows.
"""

from bayesift.models.noise.base import Conditional, Noise, Predictor
from bayesift.models.noise.choice import noise_of, with_noise

__all__ = ["Conditional", "Noise", "Predictor", "noise_of", "with_noise"]
