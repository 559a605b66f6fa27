"""From gains in a MATLAB file to certified max-min powers and a figure.

python matlab_gains.py [gains.mat]     # holds `beta`, sized APs x users x drops
"""

import sys

import scipy.io

import cfperf
from cfperf import power
from cfperf.io.files import read_array

if len(sys.argv) > 1:
    path = sys.argv[1]
else:  # make a file to try it on
    path = "example_gains.mat"
    drawn = power.scenario("ngo2017", drops=100, aps=50, users=16)
    scipy.io.savemat(path, {"beta": drawn.gain.transpose(1, 2, 0)})

network = power.Network(
    read_array(path, "beta"),
    axes="ap,user,drop",
    noise=6.4e-13,
    ap_power=0.2,
    pilot_power=0.1,
    pilot_length=20,
    coherence_length=200,
)
best = power.solve(network)
print(f"{best.converged.sum()} of {best.converged.size} drops are certified")

report = cfperf.score(network, power.solve(network, "equal"), label="equal power", baselines=[])
print(report)
report.plot("matlab_gains.png")
