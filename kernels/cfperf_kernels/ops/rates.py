"""Rates of a precoder: by numba, or by the torch reference for gradients or a GPU."""

from cfperf_kernels.forms import rates as form
from cfperf_kernels.runtime.arrays import Array, as_array, find_reference_array, is_eager_cpu_array


def rates(h: Array, noise: Array, precoder: Array) -> Array:
    """Compute each user's log-det rate, treating interference as noise.

    Args:
        h: ``[..., user, user_ant, ap, ap_ant]``
        noise: ``[..., user]``
        precoder: ``[..., ap, ap_ant, stream]``, with equally many streams a user, user by user.

    Returns:
        The rates in bit/s/Hz, ``[..., user]``.

    Raises:
        ValueError: the shapes of `h` and `precoder` do not match.

    Example:
        >>> import numpy as np
        >>> rates(np.ones((1, 1, 1, 1)), np.ones(1), np.full((1, 1, 1), 3**0.5)).round(6).tolist()
        [2.0]
    """
    like = find_reference_array(precoder, h, noise)
    h, precoder = as_array("h", h, "complex", like), as_array("precoder", precoder, "complex", like)
    noise = as_array("noise", noise, "real", like)
    core, sent = h.shape[-4:], precoder.shape[-3:]
    if len(core) < 4 or sent[:-1] != core[2:] or 0 in core + sent or sent[-1] % core[0]:
        raise ValueError(
            f"precoder of shape {tuple(precoder.shape)} must be [..., ap, ap_ant, a multiple of "
            f"the users] for h[..., user, user_ant, ap, ap_ant] of shape {tuple(h.shape)}"
        )
    if is_eager_cpu_array(precoder):
        import cfperf_kernels.evaluators.rates as evaluator

        size = evaluator.get_workspace_size(core[0], core[1], sent[0] * sent[1], sent[2])
        arguments = {"h": h, "noise": noise, "precoder": precoder, "workspace": size}
        # BLAS brings its own threads.
        if (result := evaluator.RATES.evaluate(arguments, 1, precoder)) is not None:
            return result
    return form.rates(h.to(precoder.dtype), noise, precoder)
