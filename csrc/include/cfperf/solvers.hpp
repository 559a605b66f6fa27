// The solvers of all operations in operations.def. core/solver_choice.hpp maps a job to its solver.
#pragma once

#include "cfperf/beamforming/sum_rate.hpp"
#include "cfperf/hermitian_solve.hpp"
#include "cfperf/jobs.hpp"
#include "cfperf/power/apg.hpp"
#include "cfperf/power/assign_pilots.hpp"
#include "cfperf/power/max_min.hpp"
#include "cfperf/power/uplink_max_min.hpp"
#include "cfperf/project_amplitudes.hpp"
#include "cfperf/scenario/draw.hpp"
