from cfperf.reproduction.sunet import architecture_search


def test_compute_steps_to_target():
    xavier = [(10 * step, rate) for step, rate in enumerate([1, 2, 3, 4, 5, 6, 9, 7, 7, 9], 1)]
    early, late, never = [(10, 8.0)], [(10, 1.0), (20, 8.5)], [(10, 7.9)]
    curves = {"Xavier": xavier, "Xavier gently": late, "fill 0": early, "fill 1": never}
    assert architecture_search.compute_steps_to_target(curves) == [8, 70, 20, 10, None, 2]
    assert architecture_search.compute_steps_to_target(curves | {"Xavier gently": never})[-1] == 1
    assert architecture_search.compute_steps_to_target({"Xavier": xavier, "fill 0": never}) == [
        8,
        70,
        None,
        None,
    ]
