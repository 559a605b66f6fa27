"""Measure and format wall-clock times."""

import time

ROUND_COUNT = 5
ROUND_SECONDS = 0.02
TIMEOUT_SECONDS = 1.0  # a call that has used this much time skips the remaining rounds


def measure_min_seconds(calls, round_count=ROUND_COUNT, round_seconds=ROUND_SECONDS):
    """Return the minimum time of each named call over a warm-up and interleaved rounds."""
    min_seconds, total_seconds = dict.fromkeys(calls, float("inf")), dict.fromkeys(calls, 0.0)
    for round_index in range(round_count + 1):
        for name, call in calls.items():
            if round_index > 1 and total_seconds[name] > TIMEOUT_SECONDS:
                continue
            start = now = time.perf_counter()
            while now - start < round_seconds:
                call()
                previous, now = now, time.perf_counter()
                min_seconds[name] = min(min_seconds[name], now - previous)
            total_seconds[name] += (now - start) * (round_index > 0)
    return min_seconds


def format_duration(seconds):
    for unit, scale in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= scale:
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"
