// The tuning constants of the power-control solvers.
//
// Device code cannot bind a reference to these members, so conditional expressions use `+kName`.
#pragma once

namespace cfperf {

// Downlink max-min: the stages of max_min.hpp, and the iteration of dual.hpp.
struct MaxMinSettings {
  // Iterations of each stage. One interior-point step costs as much as about ap_count + user_count
  // dual iterations, so the dual stages get most of the default limit of 2,000.
  static constexpr int kMaxFloatIterations = 400;
  static constexpr int kMaxDoubleIterations = 800;
  static constexpr int kMaxRefinementIterations = 50;
  static constexpr int kMaxFeasibilityIterations = 300;
  // Gauss-Seidel sweeps over z. A stored start has no z; in the drops that float does not finish, z
  // often lags lambda.
  static constexpr int kWarmSweepCount = 4;
  static constexpr int kDoubleSweepCount = 3;
  // The minimum `tol` for float, and the typical difference of its bounds from the certificate's.
  static constexpr double kMinFloatTolerance = 2e-5;
  static constexpr double kFloatMargin = 1.5e-6;
  // Bisection uses the geometric mean of the bounds, so a lower bound near 0 is raised to this
  // fraction of the upper one.
  static constexpr double kMinBisectionRatio = 1e-4;
  // A feasibility test ends within tol / 4 of its target, which leaves most of `tol` to the
  // bisection.
  static constexpr int kFeasibilityToleranceDivisor = 4;
  // This fraction of `tol` of the AP multipliers is distributed evenly. It keeps them positive, and
  // loosens the bound.
  static constexpr double kSmoothingFraction = 0.1;
  // lambda <- lambda / U^1.25 and weight <- weight / (U^0.5 SINR^0.625). With equal exponents of U,
  // the multipliers and powers of weakly coupled clusters oscillate almost without damping: the
  // difference acts as the penalty term of an augmented Lagrangian.
  static constexpr double kLambdaExponent = 1.25;
  static constexpr double kWeightExponent = 0.5;
  static constexpr double kSinrExponent = 0.625;
  // See AndersonSettings. These values minimize the tail of the iteration count on truncated urban
  // gains, where a cluster of users with little slack leaves the residual constant over many
  // iterations.
  static constexpr int kAndersonRadius = 1;
  static constexpr int kAndersonRestartGrowth = 16;
  static constexpr double kAndersonRidge = 4e-3;
  static constexpr int kAndersonShiftFactor = 8;
  static constexpr double kAndersonMaxShift = 0.05;
};

// The fallback of downlink max-min, in interior.hpp. It runs only on a CPU.
struct InteriorPointSettings {
  // Caps the initial duality gap of the refinement, and the uniform fraction mixed into nu. A
  // larger one starts more centrally, and keeps less of the dual iteration's point.
  static constexpr double kMaxInitialGap = 0.3;
  // A feasibility test starts strictly inside: at this fraction of a feasible lambda, and at this
  // gap.
  static constexpr double kInitialLambdaFraction = 0.5;
  static constexpr int kInitialFeasibilityGap = 10;
  // The barrier parameter mu is divided by kBarrierDivisor once the Newton decrement is below this
  // factor times mu. Larger values take fewer steps, further from the central path.
  static constexpr double kFeasibilityCenteringFactor = 0.5;
  static constexpr int kRefinementCenteringFactor = 10;
  static constexpr int kBarrierDivisor = 5;
  // Below this, the barrier term is lost in the rounding of the objective.
  static constexpr double kMinBarrier = 1e-18;
  // A proposed allocation keeps this fraction of each power, which a full step could make negative.
  static constexpr double kMinPowerFraction = 0.1;
  // Limits of the scalar Newton iteration for t. It costs little, so it is solved almost exactly.
  static constexpr int kMaxLevelIterations = 50;
  static constexpr double kLevelTolerance = 1e-10;
  // The fraction-to-the-boundary rule, for y and for the multipliers.
  static constexpr double kBoundaryFraction = 0.95;
  static constexpr double kMinMultiplierFraction = 0.05;
  // The backtracking line search: its limit, its Armijo fraction, and its allowance for rounding.
  static constexpr int kMaxHalvings = 40;
  static constexpr double kArmijoFraction = 0.1;
  static constexpr double kMeritRounding = 1e-13;
  // Multipliers stay within this factor of the central path, which keeps the Hessian close to the
  // barrier's.
  static constexpr double kCentralPathBand = 100;
  // The inner Newton iteration over z ends at this count, at this step length, or at this relative
  // decrease, which is near the rounding of double.
  static constexpr int kMaxInnerIterations = 50;
  static constexpr double kMinInnerStepLength = 1e-9;
  static constexpr double kMinInnerDecrease = 1e-14;
  // The relative increase of the cost that the inner line search attributes to rounding.
  static constexpr double kInnerRounding = 1e-12;
  // Keeps the inner Hessian positive definite where co-pilot users have equal gains.
  static constexpr double kInnerRidge = 1e-14;
  // Relative ridges, tried in turn where rounding leaves the Hessian indefinite.
  static constexpr double kRidges[] = {0.0, 1e-14, 1e-12, 1e-9, 1e-5};
};

// Accelerated projected gradient (APG), in apg.hpp and apg_iteration.hpp.
struct ApgSettings {
  // The minimum `tol` for float, and the part of `tol` that is reserved for its rounding.
  static constexpr double kMinFloatTolerance = 2e-5;
  static constexpr double kFloatMargin = 3e-6;
  // Float gets half of `max_iterations`, but at least this many, so that double can finish the
  // rest.
  static constexpr int kMinFloatIterations = 500;
  // The bound of the soft minimum need only be tight relative to that objective's gap of percents.
  static constexpr double kSoftMinBoundTol = 1e-3;
  // The upper bound gets a quarter of `tol` and of `max_iterations`, which leaves most of both to
  // APG.
  static constexpr int kBoundDivisor = 4;
  // Dual iterations for the bound: 6 are within a few percent on dense networks, and 99% of
  // truncated urban drops need fewer than 200.
  static constexpr int kMinBoundSteps = 6;
  static constexpr int kFloatBoundSteps = 200;
  // The fraction of equal power mixed into a warm start, because a user at zero power has no
  // gradient.
  static constexpr double kEqualPowerFraction = 1e-4;
  // Steps between convergence tests and updates of the max-min multipliers, each of which changes
  // the objective.
  static constexpr int kStepsPerRound = 10;
  // The step size starts here, grows by this factor per step, and is halved by the line search.
  // Faster growth adapts sooner, and costs more evaluations.
  static constexpr double kInitialStepSize = 0.3;
  static constexpr double kStepSizeGrowth = 1.1;
  static constexpr double kMaxStepSize = 1e6;
  // After this many halvings a step is below the resolution of double.
  static constexpr int kMaxHalvings = 60;
  // The relative decrease of the objective that the line search attributes to rounding.
  static constexpr double kFloatRounding = 1e-6;
  static constexpr double kDoubleRounding = 1e-14;
  // Nesterov's schedule: the momentum after n ascending steps is n / (n + 3).
  static constexpr int kMomentumOffset = 3;
  // The floor on a max-min multiplier, from which a user that becomes the weakest can recover.
  static constexpr double kMinMultiplier = 1e-8;
  // Of the soft minimum of ln SINR. A larger value has less bias, but more curvature and shorter
  // steps.
  static constexpr double kMaxMinSharpness = 2;
  // Of the soft-min objective, on SE in nats. The thesis defines this value.
  static constexpr int kSoftMinSharpness = 3;
};

// Uplink max-min, in uplink_max_min.hpp.
struct UplinkMaxMinSettings {
  // Accelerated fixed-point steps, of quadratic cost, precede inverse iterations, of cubic cost.
  static constexpr int kMaxFixedPointSteps = 30;
  static constexpr int kMaxInverseSteps = 200;
  // The float stage forms F explicitly, which trades a matrix product for cheaper steps. It needs
  // this many users.
  static constexpr int kMinFloatUserCount = 16;
  // Fractions of `tol` at which each stage ends, which leave a margin for rounding, and the
  // resolution of float.
  static constexpr double kFloatToleranceFactor = 0.9;
  static constexpr double kMinFloatTolerance = 3e-6;
  static constexpr double kDoubleToleranceFactor = 0.99;
  // Covers the rounding of the sums in the upper bound.
  static constexpr double kBoundMargin = 1e-13;
  // Keeps the shifted matrix of the inverse iteration nonsingular at the solution.
  static constexpr double kShiftMargin = 1e-12;
  // A warm start's powers must be positive, because the iteration takes their logarithms.
  static constexpr double kMinStartFraction = 1e-30;
  // See AndersonSettings. They trade the length of the extrapolation against its stability.
  static constexpr int kAndersonRadius = 3;
  static constexpr int kAndersonRestartGrowth = 4;
  static constexpr double kAndersonRidge = 1e-4;
};

// The guided pilot assignment of pilot_search.hpp.
struct PilotSearchSettings {
  // The `tol` and the iteration limit of each max-min solve. A move must gain more than kTolerance,
  // so a smaller value accepts smaller gains, in longer solves.
  static constexpr double kTolerance = 3e-4;
  static constexpr int kMaxIterations = 1000;
  // No round starts after this many max-min solves. More trade time for SE.
  static constexpr int kMaxSolveCount = 40;
  // The score is first-order, and misleads where one user binds, so this many of the best moves are
  // also tried alone.
  static constexpr int kMaxSingleMoves = 4;
  // Gauss-Seidel sweeps over z in the score of a move, which trade its accuracy against its cost.
  static constexpr int kSweepCount = 2;
};

}  // namespace cfperf
