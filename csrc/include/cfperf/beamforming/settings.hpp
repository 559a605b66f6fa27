// The tuning constants of the beamforming solvers.
//
// Device code cannot bind a reference to these members, so conditional expressions use `+kName`.
#pragma once

namespace cfperf {

// The stages of sum_rate.hpp, and the steps that all methods share.
struct SumRateSettings {
  // Below this `tol`, float cannot resolve the rate, and the first stage is skipped.
  static constexpr double kMinFloatTolerance = 1e-5;
  // Identical users start WMMSE on a saddle point. This relative perturbation moves it off, and
  // costs about 1e-4 nats per stream.
  static constexpr double kWmmsePerturbation = 0.02;
  // Relative amplitude margins that keep the precoder feasible after rounding to the output type.
  static constexpr double kFloatOutputMargin = 1e-7;
  static constexpr double kDoubleOutputMargin = 1e-14;
  // Beyond this condition estimate, float loses the nulls. In double the limit only detects
  // overflow.
  static constexpr double kMaxFloatCondition = 1e3;
  static constexpr double kMaxDoubleCondition = 1e300;
  // The range of channel gains over the noise. Outside it, float loses the nulls or the weak
  // streams.
  static constexpr double kMaxFloatGain = 1e11;
  static constexpr double kMaxDoubleGain = 1e100;
  static constexpr double kMinFloatGain = 1e-2;
  // A mode with less than this fraction of its user's gain counts as null. Rounding a channel to
  // complex64 leaves about 1e-14 in its null space.
  static constexpr double kMinFloatModeFraction = 1e-5;
  static constexpr double kMinDoubleModeFraction = 1e-12;
  // ZF is RZF with channels of this amplitude, an SNR of 1e12, and so is finite for identical
  // users.
  static constexpr double kZeroForcingAmplitude = 1e6;
  // The exponent of a multiplier's update grows by this factor, up to this maximum, while its load
  // stays on one side of the mean. Larger values deactivate slack constraints sooner, and overshoot
  // more.
  static constexpr double kMultiplierExponentGrowth = 1.3;
  static constexpr int kMaxMultiplierExponent = 30;
  // Users with at most this many serving antennas are solved one per SIMD lane. The workspace of
  // that method grows with the square of the size.
  static constexpr int kMaxSmallClusterSize = 32;
  // WMMSE iterations after a dual run that did not converge. More trade time for rate.
  static constexpr int kMaxPolishIterations = 50;
  // In units of `tol`: a converged run may miss its stationary rate by this much.
  static constexpr int kConfirmationFactor = 3;
};

// The uplink-downlink fixed-point iteration of dual.hpp.
struct SumRateDualSettings {
  // The norm of the noise added to the modes of the first start, which only breaks the symmetry of
  // identical users, and its maximum for later starts, which must reach other local optima.
  static constexpr double kFirstStartPerturbation = 0.1;
  static constexpr int kMaxStartPerturbation = 2;
  // The step size of a receive direction starts here, and grows by this factor, up to 1, until the
  // step reverses. Larger values converge sooner but oscillate more.
  static constexpr double kInitialStepSize = 0.8;
  static constexpr double kStepSizeGrowth = 1.1;
  // Bounds the step of a unit direction, whose gradient is valid only locally.
  static constexpr double kMaxStepLength = 0.5;
  // Relative floors on the multipliers keep the system well conditioned, but bias the solution. So
  // they follow this fraction of the gap between the uplink and downlink rates, up to the maximum.
  static constexpr double kMaxFloor = 1e-4;
  static constexpr double kFloorGapFraction = 0.1;
  // The floor on the stream powers, which lets a stream return from zero, is lower by this factor.
  static constexpr int kPowerFloorDivisor = 100;
  // The minimum exponent of the multiplier update. It trades speed against oscillation.
  static constexpr double kMinMultiplierExponent = 0.6;
  // Above kMaxAccurateMse, computing 1 - MSE cancels digits. It then comes from the gradient,
  // capped at kMaxWeakSignalFraction, which is twice its value at that threshold.
  static constexpr double kMaxAccurateMse = 0.99;
  static constexpr double kMaxWeakSignalFraction = 0.02;
  // Bounds the factor by which a stream's power can fall in one iteration.
  static constexpr double kMinSignalFraction = 1e-8;
  // The MSE at an SINR of 0 dB.
  static constexpr double kLowSinrMse = 0.5;
  // Before this iteration, a constant rate may be a saddle point, so steps are not damped.
  static constexpr int kMinIterationsBeforeDamping = 20;
  // A run with a target continues while this many times its last change of the uplink rate would
  // reach the target. At 5, trials under a mask ended while they still crossed a plateau.
  static constexpr int kExtrapolationSteps = 20;
  // Below its target, a run takes at least and, after annealing, at most this many iterations.
  static constexpr int kMinTrialIterations = 3;
  static constexpr int kMaxTrialIterations = 80;
  // Under a mask, receive directions converge slowly, so kExtrapolationSteps and
  // kMaxTrialIterations grow by this factor.
  static constexpr int kMaskedTrialFactor = 4;
  // Enough for the other streams to adapt to `initial_weights`.
  static constexpr int kMinReweightedIterations = 5;
  // Without momentum, aligned runs on MIMO interference channels lose 1 to 2% more.
  static constexpr double kAlignmentMomentum = 0.9;
  // The range of streams per serving antenna in which the rate has narrow valleys and many local
  // optima.
  static constexpr double kNearFullLoad = 0.85;
  static constexpr double kMaxNearFullLoad = 1.25;
  // The mean ln(1 + SNR) at which annealing starts: about 9 dB to select users, or else 30 dB.
  static constexpr int kLowInitialLogSnr = 2;
  static constexpr int kHighInitialLogSnr = 7;
  // Caps the initial noise factor, and so the length of the schedule.
  static constexpr int kMaxLogNoiseScale = 12;
  // The annealing iterations per unit of sqrt(log_noise_scale). Alignment must bring the
  // interference near the noise at each level, and is the slowest.
  static constexpr int kAlignedAnnealingSteps = 30;
  static constexpr int kHighSnrAnnealingSteps = 24;
  static constexpr int kLowSnrAnnealingSteps = 12;
  static constexpr int kFullLoadAnnealingSteps = 6;
  // The two windows below have these lengths at this default `tol`. They grow with the ratio
  // ln(tol) / ln(kReferenceTolerance).
  static constexpr double kReferenceTolerance = 1e-4;
  // Consecutive iterations that must pass the convergence test, since one may pass at a turning
  // point.
  static constexpr int kConvergenceWindow = 2;
  // Iterations without improvement after which a run ends. Leaving a saddle point can take
  // hundreds, which only a small `tol` justifies, so this count grows with the cube of that ratio.
  static constexpr int kStallWindow = 20;
  // Streams below 0 dB converge slowly, so they tighten the tolerance by this factor.
  static constexpr double kLowSinrToleranceFactor = 0.1;
  // In units of `tol`: the gap between the uplink and downlink rates that counts as converged.
  static constexpr int kGapToleranceFactor = 3;
  // While damping is active, it multiplies the steps by this factor per iteration. Smaller values
  // end a run sooner, at a lower rate.
  static constexpr double kDampingDecay = 0.7;
  // Damping stays active until the change of the rate exceeds this many times the tolerance.
  static constexpr int kDampingHysteresis = 10;
};

// The WMMSE iteration of wmmse.hpp.
struct WmmseSettings {
  // A run converges once this many iterations together gain less than tol / kToleranceDivisor. At
  // `tol` itself, half-loaded networks stop 2% short, before momentum has built up.
  static constexpr int kConvergenceWindow = 5;
  static constexpr int kToleranceDivisor = 4;
  // In units of `tol`: the rate that the unused power may be worth at convergence.
  static constexpr int kSlackToleranceFactor = 3;
  // Linear solves per transmit step. The multipliers are warm-started, so few usually suffice; the
  // count doubles after a rejected step.
  static constexpr int kInitialSolveCount = 3;
  static constexpr int kMaxSolveCount = 192;
  // The fraction of the power that a transmit step may leave unused, however large `tol` is.
  static constexpr double kMaxTransmitSlack = 1e-4;
  // The minimum exponent of the multiplier update. It trades speed against oscillation.
  static constexpr double kMinMultiplierExponent = 0.5;
  // Nesterov's schedule: the momentum after n accepted steps is n / (n + 3).
  static constexpr int kMomentumOffset = 3;
};

// The search over served streams of user_search.hpp, and the scores that trigger it.
struct UserSearchSettings {
  // A gain under this fraction of the sum rate does not justify a search.
  static constexpr double kNegligibleFraction = 3e-3;
  // Linear precoders can cause more loss than they suffer. No gain was found beyond a factor of 2.
  static constexpr double kLossMargin = 3;
  // In float, the rate of a stream at its power floor is rounding noise of this size.
  static constexpr double kRateResolution = 1e-6;
  // RZF and ZF are tried if equal powers lose less than this, in units of `tol`, of which a
  // converged run may miss 3.
  static constexpr double kEqualPowerMargin = 10;
  // No trial starts after kBudgetWork / stream_count linear solves, clamped to this range. One
  // stream matters less in a large network, and a solve costs more.
  static constexpr int kBudgetWork = 12000;
  static constexpr int kMinBudget = 200;
  static constexpr int kMaxBudget = 2000;
  // The budget is also at most this many times `max_iterations`.
  static constexpr int kMaxBudgetRuns = 10;
  // A trial must gain this fraction. Returning to the incumbent gains up to 3 times the default
  // `tol`.
  static constexpr double kMinGain = 5e-4;
  // A single user's run is completed if it reaches this fraction of the incumbent's rate, since its
  // last iterations and the WMMSE polish may still gain.
  static constexpr double kSingleUserTarget = 0.98;
  // Numbers of starts, beyond which the mean gain was under 0.1% on the families of the benchmark.
  static constexpr int kRandomStartCount = 8;
  static constexpr int kAlignedStartCount = 3;
  static constexpr int kSubsetStartCount = 8;
  // The index of the start that is maximum ratio. It favors the strong users: where nulls are
  // scarce, the other starts can converge to serving everyone.
  static constexpr int kMaximumRatioStart = 2;
  // Resuming with MMSE filters converges within this many iterations, or only very slowly.
  static constexpr int kMaxAlignedResumeIterations = 100;
  // A served stream's priority is the fraction of its rate that it loses to interference. Without a
  // mask it causes about as much, so below kMinPriority its removal is not tried. An unserved
  // stream's priority is proportional to its single-user bound.
  static constexpr double kMinPriority = 0.02;
  static constexpr double kMaxUnservedPriority = 0.3;
  // An added stream gets this weight, against a maximum true weight of 1, so that it displaces
  // others.
  static constexpr double kAddedWeight = 8;
  // A removed stream keeps its direction, at this relative amplitude, which is below the power
  // floor.
  static constexpr double kRemovedAmplitude = 1e-9;
  // The other unserved streams restart at this fraction of the maximum power, from which they
  // return within a few iterations if a removal allows it.
  static constexpr double kUnservedPower = 5e-3;
  // Added to each multiplier, times their mean, because an idle AP's is nearly 0.
  static constexpr double kMultiplierOffset = 0.1;
};

}  // namespace cfperf
