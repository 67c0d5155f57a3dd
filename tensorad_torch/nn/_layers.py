"""Modules that are one op each."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .. import ops


class ReLU(torch.nn.ReLU):
    def forward(self, input: Tensor) -> Tensor:
        return ops.relu(input, self.inplace)


class GELU(torch.nn.GELU):
    def forward(self, input: Tensor) -> Tensor:
        return ops.gelu(input, self.approximate)


class Sigmoid(torch.nn.Sigmoid):
    def forward(self, input: Tensor) -> Tensor:
        return ops.sigmoid(input)


class Tanh(torch.nn.Tanh):
    def forward(self, input: Tensor) -> Tensor:
        return ops.tanh(input)


class Softmax(torch.nn.Softmax):
    def forward(self, input: Tensor) -> Tensor:
        return ops.softmax(input, self.dim)


class LogSoftmax(torch.nn.LogSoftmax):
    def forward(self, input: Tensor) -> Tensor:
        return ops.log_softmax(input, self.dim)


class LayerNorm(torch.nn.LayerNorm):
    def forward(self, input: Tensor) -> Tensor:
        return ops.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class _BatchNorm(torch.nn.modules.batchnorm._BatchNorm):
    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)  # type: ignore[no-untyped-call]
        momentum = self.momentum
        tracks = self.training and self.track_running_stats
        if tracks and self.num_batches_tracked is not None:
            self.num_batches_tracked.add_(1)
            if momentum is None:  # a plain average over the batches
                momentum = 1 / int(self.num_batches_tracked)
        running = (
            (self.running_mean, self.running_var) if tracks or not self.training else (None, None)
        )
        training = self.training or self.running_mean is None
        return ops.batch_norm(
            input, *running, self.weight, self.bias, training, momentum or 0.0, self.eps
        )


class BatchNorm1d(_BatchNorm, torch.nn.BatchNorm1d):
    pass


class BatchNorm2d(_BatchNorm, torch.nn.BatchNorm2d):
    pass


class BatchNorm3d(_BatchNorm, torch.nn.BatchNorm3d):
    pass


class Linear(torch.nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return ops.linear(input, self.weight, self.bias)


def is_plain(layer: torch.nn.Module, kind: type[torch.nn.Module]) -> bool:
    """Whether its weights can stand for a call. Adapters and pruning wrap a layer or hook it."""
    hooks_forward = layer._forward_pre_hooks or layer._forward_hooks
    hooks_backward = layer._backward_pre_hooks or layer._backward_hooks
    return type(layer) is kind and not hooks_forward and not hooks_backward


class LayerNormLinear(torch.nn.Module):
    """`norm` and then `linear`, through `ops.layer_norm_linear`."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        eps: float = 1e-5,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.norm = LayerNorm(in_features, eps, bias=bias, device=device, dtype=dtype)
        self.linear = Linear(in_features, out_features, bias, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        norm, linear = self.norm, self.linear
        if not (is_plain(norm, LayerNorm) and is_plain(linear, Linear)):
            result: Tensor = linear(norm(input))
            return result
        return ops.layer_norm_linear(
            input, norm.weight, norm.bias, linear.weight, linear.bias, norm.eps
        )


def _convolved(
    op: Callable[..., Tensor], layer: torch.nn.modules.conv._ConvNd, x: Tensor
) -> Tensor:
    padding = layer.padding
    if layer.padding_mode != "zeros":
        x = torch.nn.functional.pad(x, layer._reversed_padding_repeated_twice, layer.padding_mode)
        padding = (0,)
    return op(x, layer.weight, layer.bias, layer.stride, padding, layer.dilation, layer.groups)


class Conv1d(torch.nn.Conv1d):
    def forward(self, input: Tensor) -> Tensor:
        return _convolved(ops.conv1d, self, input)


class Conv2d(torch.nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        return _convolved(ops.conv2d, self, input)


class AvgPool1d(torch.nn.AvgPool1d):
    def forward(self, input: Tensor) -> Tensor:
        return ops.avg_pool1d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.count_include_pad,
        )


class MaxPool1d(torch.nn.MaxPool1d):
    def forward(self, input: Tensor) -> Any:
        return ops.max_pool1d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.dilation,
            self.ceil_mode,
            self.return_indices,
        )


class Embedding(torch.nn.Embedding):
    def forward(self, input: Tensor) -> Tensor:
        return ops.embedding(
            input,
            self.weight,
            self.padding_idx,
            self.max_norm,
            self.norm_type,
            self.scale_grad_by_freq,
            self.sparse,
        )


class MSELoss(torch.nn.MSELoss):
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return ops.mse_loss(input, target, reduction=self.reduction)


class BCEWithLogitsLoss(torch.nn.BCEWithLogitsLoss):
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return ops.binary_cross_entropy_with_logits(
            input, target, self.weight, reduction=self.reduction, pos_weight=self.pos_weight
        )


class CrossEntropyLoss(torch.nn.CrossEntropyLoss):
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return ops.cross_entropy(
            input,
            target,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )
