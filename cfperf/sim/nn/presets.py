"""The presets `minn` and `minn-paper`."""

from cfperf.learn import Training
from cfperf.sim.nn.settings import DataSettings, MINNSettings
from cfperf.sim.nn.task import MINNConfig

DEFAULT = MINNConfig(
    model=MINNSettings(mean_power_dbm=0.9),
    data=DataSettings(shift=2),
    training=Training(
        steps=16_000,
        learning_rate=5e-3,
        weight_decay=0.05,
        max_gradient_norm=1,
        validate_every=1000,
    ),
)

# The published set-up at the published power, with a training that needs an eighth of the steps.
PAPER = DEFAULT.override(
    gap=0.1,
    transmit_antennas=16,
    feed="far",
    feed_distance=0.5,
    direct_path=True,
    carrier_phase=False,
    slots=1,
    receiver="raw",
    mean_power_dbm=1.9,
    initial_power_dbm=20,
    warm_up=1 / 3,
    steps=8000,
)
