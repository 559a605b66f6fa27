"""The tree of commands."""

from cyclopts import App, Parameter

import cfperf
from cfperf.cli import beamform, power, train
from cfperf.cli.demo import demo
from cfperf.cli.describe import info, inspect
from cfperf.cli.reproduce_minn import reproduce_minn
from cfperf.cli.reproduce_search import reproduce_search
from cfperf.cli.reproduce_sunet import reproduce_sunet
from cfperf.cli.reproduce_transformer import reproduce_transformer
from cfperf.cli.search import search
from cfperf.cli.sweep import sweep

app = App(
    name="cfperf",
    help="Certified power control and fast beamforming for cell-free massive MIMO.",
    version=lambda: cfperf.__version__,
    default_parameter=Parameter(negative=()),
    suppress_keyboard_interrupt=False,
)
score = App(
    name="score", help="Score your own powers or precoders against the optimum.", sort_key=5
)
score.command(power.score_power, name="power")
score.command(beamform.score_beamform, name="beamform")
reproduce = App(name="reproduce", help="Reproduce a paper's figures and tables.", sort_key=7)
reproduce.command(reproduce_minn, name="minn")
reproduce.command(reproduce_sunet, name="sunet")
reproduce.command(reproduce_search, name="search")
reproduce.command(reproduce_transformer, name="transformer")

app.command(demo, sort_key=0)
app.command(info, sort_key=1)
app.command(inspect, sort_key=2)
app.command(power.power, sort_key=3)
app.command(beamform.beamform, sort_key=4)
app.command(score)
app.command(train.train, sort_key=6)
app.command(search, sort_key=6.5)
app.command(sweep, sort_key=6)
app.command(reproduce)
