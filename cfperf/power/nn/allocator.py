"""The base class of the networks that `power.solve` accepts."""

from typing import NamedTuple

from torch import Tensor

from cfperf import learn
from cfperf.power.network import Network
from cfperf.problem import convert_like
from cfperf_kernels import Links
from cfperf_kernels.forms.common import root
from cfperf_kernels.ops.sinr import convert_links


class Proposal(NamedTuple):
    """A network's amplitudes, with its dual point if it has one."""

    amplitude: Tensor  #: ``[drop, ap, user]``
    dual: Tensor | None = None  #: ``[drop, 2 * user + ap]``, a `start` for the kernel `max_min`
    #: ``[drop, user]``, the terms U at `dual`, in the network's precision. Training lowers the
    #: greatest, which bounds the minimum SINR / weight for weights of geometric mean 1.
    bound_terms: Tensor | None = None


class Allocator(learn.Model):
    """A network for downlink max-min power control, which `power.solve` takes as `model`.

    A subclass defines `shares`.

    Args:
        settings: an instance of `settings_type`, which is stored with the weights.
    """

    #: What the result reports as `iterations`.
    iterations: int = 1

    def forward(self, net: Network, weights: Tensor | None = None) -> Tensor:
        """Amplitudes ``[drop, ap, user]``, the square roots of watts, for one batch axis."""
        return self.allocate(net, weights).amplitude

    def allocate(self, net: Network, weights: Tensor | None = None) -> Proposal:
        """The amplitudes that calling the model returns, with their dual point."""
        if net.gain.ndim != 3 or net.gain.shape[:1] != net.batch_shape:
            raise ValueError(
                f"a model takes gains [drop, ap, user], not of shape {tuple(net.gain.shape)}; "
                "power.solve takes any batch axes"
            )
        double = next(self.parameters()).new_empty(0).double()
        budget = convert_like(net.budget(), double) * double.new_ones(net.aps)
        if weights is not None:
            weights = convert_like(weights, double) * double.new_ones(net.users)
        shares, *dual = self.propose(convert_links(net.links(budget, weights), double))
        return Proposal(shares * root(budget).to(shares.dtype)[..., None], *dual)

    def propose(self, links: Links) -> Proposal:
        """The result of `shares`. A network that has a dual point overrides this to add it."""
        return Proposal(self.shares(links))

    def shares(self, links: Links) -> Tensor:
        """Amplitudes ``[drop, ap, user]`` whose squares sum to at most 1 at each AP.

        `links` holds tensors in double precision.
        """
        raise NotImplementedError
