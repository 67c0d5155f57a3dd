"""Modules on `tad.ops`. One with a namesake in `torch.nn` has the same arguments and state."""

from ._attention import MultiheadAttention
from ._experts import MixtureOfExperts
from ._latent_attention import MultiheadLatentAttention
from ._layers import (
    GELU,
    AvgPool1d,
    BatchNorm1d,
    BatchNorm2d,
    BatchNorm3d,
    BCEWithLogitsLoss,
    Conv1d,
    Conv2d,
    CrossEntropyLoss,
    Embedding,
    LayerNorm,
    LayerNormLinear,
    Linear,
    LogSoftmax,
    MaxPool1d,
    MSELoss,
    ReLU,
    Sigmoid,
    Softmax,
    Tanh,
)

__all__ = [
    "GELU",
    "AvgPool1d",
    "BCEWithLogitsLoss",
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "Conv1d",
    "Conv2d",
    "CrossEntropyLoss",
    "Embedding",
    "LayerNorm",
    "LayerNormLinear",
    "Linear",
    "LogSoftmax",
    "MSELoss",
    "MaxPool1d",
    "MixtureOfExperts",
    "MultiheadAttention",
    "MultiheadLatentAttention",
    "ReLU",
    "Sigmoid",
    "Softmax",
    "Tanh",
]
