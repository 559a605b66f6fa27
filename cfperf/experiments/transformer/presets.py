"""The presets `transformer`, `transformer-searched` and `transformer-paper`."""

from cfperf.experiments.transformer.data import NetworkData, VariedData
from cfperf.experiments.transformer.default import LossSettings, TransformerConfig
from cfperf.experiments.transformer.paper import PaperConfig
from cfperf.learn import Training
from cfperf.power.nn import TransformerSettings

PAPER = PaperConfig(
    data=NetworkData(scenario=("thesis-c0",), layout_seed=0, validation_drops=512, test_drops=2000),
    training=Training(
        steps=3000, batch_size=128, learning_rate=1.5e-3, max_gradient_norm=1, validate_every=1000
    ),
)

# The four scenarios; heavy pilot reuse, masks, weights, overload, noise and zeros; urban gains.
_CASES = VariedData(
    scenario=(
        *("thesis-c0", "thesis-c1", "thesis-c2", "ngo2017"),
        *("thesis-c2", "thesis-c2", "ngo2017", "thesis-c2"),
        *("urban", "urban-truncated", "urban-sparse", "urban-sparse"),
    ),
    aps=(10, 100, 100, 100, 100, 100, 16, 24, 60, 50, 100, 40),
    users=(4, 20, 40, 40, 40, 32, 24, 12, 24, 20, 40, 20),
    pilot_count=(0, 0, 0, 0, 4, 8, 6, 4, 10, 10, 0, 6),
    strongest=(0, 0, 0, 0, 0, 10, 3, 0, 0, 0, 0, 0),
    extra_loss_db=(0, 0, 0, 0, 0, 30, 0, 60, 0, 0, 0, 0),
    blocked=(0, 0, 0, 0, 0, 0, 0, 0.5, 0, 0, 0, 0),
    weight_spread_db=(0, 0, 0, 0, 0, 10, 0, 10, 0, 0, 0, 10),
    validation_drops=32,
    test_drops=64,
)

DEFAULT = TransformerConfig(
    data=_CASES,
    model=TransformerSettings(balancing_steps=8),
    fit=LossSettings(bound_weight=0.3),
    training=Training(
        steps=4800, batch_size=8, learning_rate=5e-3, max_gradient_norm=0.1, validate_every=1200
    ),
)
# The best network that a search found at no more than the cost of the one above.
SEARCHED = DEFAULT.override(iterations=9, head_size=12, skipped_fits=(2, 6, 8, 9), steps=2400)
