"""Adam (Kingma and Ba, arXiv 1412.6980) on one flat tensor, with Stable-Baselines3's epsilon."""

import torch
from torch import Tensor


class Adam:
    """Calls the kernel of `torch.optim.Adam(fused=True)`, whose own `step` costs several times
    more on a small network.

    Args:
        parameters: Shape (parameter_count,). Each step modifies it in place.

    Attributes:
        gradient: The input of the next step, of the shape of `parameters`.
        moments: The first and the second, of shape (2, parameter_count).
    """

    def __init__(self, parameters: Tensor) -> None:
        self.gradient = torch.zeros_like(parameters)
        self.moments = parameters.new_zeros(2, len(parameters))
        self.step_count = 0
        step_number = parameters.new_zeros(())
        self._step_number = step_number.numpy() if step_number.is_cpu else step_number
        first_moment, second_moment = self.moments
        self._tensors = [parameters], [self.gradient], [first_moment], [second_moment]
        self._step_numbers = [step_number]

    def apply_gradient(self, learning_rate: float) -> None:
        self.step_count += 1
        self._step_number[()] = self.step_count
        torch._fused_adam_(
            *self._tensors,
            [],
            self._step_numbers,
            lr=learning_rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=0.0,
            eps=1e-5,
            amsgrad=False,
            maximize=False,
        )
