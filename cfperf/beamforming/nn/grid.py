"""SUNet's residual and attention blocks on the grid of APs and users, made equivariant."""

from typing import Literal, NamedTuple

from torch import Tensor, nn

#: "rows" pools over each AP's users, and "columns" over each user's APs.
Pooling = Literal["both", "rows", "columns", "none"]


class Grid(NamedTuple):
    """Features of a batch of drops, and the weights with which links are pooled."""

    links: Tensor  #: ``[drop, ap, user, feature]``
    aps: Tensor  #: ``[drop, ap, feature]``
    users: Tensor  #: ``[drop, user, feature]``
    ap_fractions: Tensor  #: ``[drop, ap, user, 1]``, which sum to 1 over the users
    user_fractions: Tensor  #: ``[drop, ap, user, 1]``, which sum to 1 over the APs

    def pool_by_ap(self, cells: Tensor) -> Tensor:
        return (self.ap_fractions * cells).sum(2)

    def pool_by_user(self, cells: Tensor) -> Tensor:
        return (self.user_fractions * cells).sum(1)


class Block(nn.Module):
    """A residual block times an attention map. Kernels are 1 x 1: the grid has no natural order."""

    def __init__(self, width: int, pooling: Pooling) -> None:
        super().__init__()
        self.cell = nn.Linear(width, width)
        self.attention = nn.Linear(width, 1)
        self.row = nn.Linear(width, width, bias=False) if pooling in ("both", "rows") else None
        self.column = (
            nn.Linear(width, width, bias=False) if pooling in ("both", "columns") else None
        )

    def forward(self, cells: Tensor, grid: Grid) -> Tensor:
        mixed = self.cell(cells)
        if self.row is not None:
            mixed += self.row(grid.pool_by_ap(cells))[:, :, None]
        if self.column is not None:
            mixed += self.column(grid.pool_by_user(cells))[:, None]
        return (mixed.relu_() + cells) * (2 * self.attention(cells).sigmoid())


class Node(nn.Module):
    """An AP's or a user's own layers, before the blocks and after them."""

    def __init__(self, features: int, outputs: int, width: int) -> None:
        super().__init__()
        self.embed = nn.Linear(features, 2 * width)
        self.recall = nn.Linear(2 * width, 2 * width, bias=False)
        self.spread = nn.Linear(2 * width, width, bias=False)
        self.gather = nn.Linear(width, 2 * width)
        self.output = nn.Linear(2 * width, outputs, bias=False)
        nn.init.zeros_(self.output.weight)  # an untrained network leaves the iteration as it is

    def encode_features(self, features: Tensor, memory: Tensor | None) -> Tensor:
        state = self.embed(features)
        return (state if memory is None else state + self.recall(memory)).tanh()

    def update_state(self, state: Tensor, pooled: Tensor) -> Tensor:
        return (state + self.gather(pooled)).tanh()


#: The APs' and the users' hidden states.
Memory = tuple[Tensor, Tensor]


class GridNetwork(nn.Module):
    """From a `Grid` to some numbers for each AP and each user, and a memory for the next call."""

    def __init__(
        self,
        features: tuple[int, int, int],
        outputs: tuple[int, int],
        width: int,
        depth: int,
        pooling: Pooling,
    ) -> None:
        super().__init__()
        self.links = nn.Linear(features[0], width)
        self.aps = Node(features[1], outputs[0], width)
        self.users = Node(features[2], outputs[1], width)
        self.blocks = nn.ModuleList(Block(width, pooling) for _ in range(depth))

    def forward(self, grid: Grid, memory: Memory | None) -> tuple[Tensor, Tensor, Memory]:
        ap_memory, user_memory = memory or (None, None)
        aps, users = (
            self.aps.encode_features(grid.aps, ap_memory),
            self.users.encode_features(grid.users, user_memory),
        )
        cells = self.links(grid.links)
        cells += self.aps.spread(aps)[:, :, None]
        cells += self.users.spread(users)[:, None]
        for block in self.blocks:
            cells = block(cells, grid)
        aps = self.aps.update_state(aps, grid.pool_by_ap(cells))
        users = self.users.update_state(users, grid.pool_by_user(cells))
        return self.aps.output(aps), self.users.output(users), (aps, users)

    def count_multiply_adds(self, aps: int, users: int) -> int:
        """For one drop: each layer once for everything that it acts on, and each pooling."""
        links, width = aps * users, self.links.out_features
        total = links * 2 * width
        for name, layer in self.named_modules():
            if isinstance(layer, nn.Linear):
                is_pooling = name.endswith(("row", "column"))
                is_per_ap = name.startswith("aps") or name.endswith("row")
                count = (
                    aps if is_per_ap else users if is_pooling or name.startswith("users") else links
                )
                total += count * layer.weight.numel() + is_pooling * links * width
        return total
