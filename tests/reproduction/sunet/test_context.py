from cfperf.reproduction.sunet.context import (
    FULL_SCALE,
    QUICK_SCALE,
    NetworkSize,
    ReproductionContext,
    TrainingSpec,
)


def test_full_scale_keeps_batch_size_at_every_network_size(tmp_path):
    for scale, drops in ((QUICK_SCALE, 1), (FULL_SCALE, 64)):
        context = ReproductionContext(output_directory=tmp_path, executor=None, scale=scale)
        assert (
            context.build_config(TrainingSpec("searched", NetworkSize(80, 80))).training.batch_size
            == drops
        )
