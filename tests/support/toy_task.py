"""A small task with all that makes resuming hard: dropout, buffers and a strided weight."""

from dataclasses import dataclass, field

import torch

from cfperf import learn


@dataclass(frozen=True, kw_only=True)
class ToySettings(learn.Settings):
    width: int = 4
    fault: str = ""
    fault_step: int = 0


class Toy(learn.Model):
    settings_type = ToySettings

    def __init__(self, settings):
        super().__init__(settings)
        self.layers = torch.nn.Sequential(
            torch.nn.Conv2d(2, settings.width, 2),
            torch.nn.BatchNorm2d(settings.width),
            torch.nn.Dropout(0.1),
            torch.nn.Conv2d(settings.width, 1, 2),
        ).to(memory_format=torch.channels_last)

    def forward(self, inputs):
        return self.layers(inputs).flatten()


class ToyTask(learn.Task):
    def build_model(self):
        return Toy(self.settings)

    def __init__(self, settings):
        self.settings = settings

    def error(self, model, sign=1):
        inputs = torch.randn(32, 2, 3, 3).to(model.device)
        return (model(inputs) - sign * inputs.mean((1, 2, 3))).square().mean()

    def loss(self, model, step):
        fault = self.settings.fault if step >= self.settings.fault_step else ""
        loss = self.error(model, -1 if fault == "wrong-target" else 1)
        if fault == "gradient":
            return (0 * loss).sqrt()
        return loss * torch.nan if fault == "loss" else loss

    def validate(self, model):
        return {"loss": self.error(model).item()}

    def test(self, model):
        return {"error": self.error(model).item()}


@dataclass(frozen=True, kw_only=True)
class ToyConfig(learn.Config):
    model: ToySettings = field(default_factory=ToySettings)

    def task(self):
        return ToyTask(self.model)


TOY = ToyConfig(training=learn.Training(steps=12, validate_every=4, learning_rate=0.02))


def read_run_files(directory):
    """Every file of a run, less the times."""
    files = {}
    for path in directory.iterdir():
        if path.name == "checkpoint.safetensors":
            content = path.read_bytes()
            files[path.name] = content[8 + int.from_bytes(content[:8], "little") :]
        elif path.name == "metrics.csv":
            files[path.name] = [row.rsplit(",", 1)[0] for row in path.read_text().splitlines()]
        elif path.name == "result.json":
            files[path.name] = path.read_text().split('"cpu_seconds"')[0]
        else:
            files[path.name] = path.read_bytes()
    return files
