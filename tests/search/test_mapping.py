import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

torch = pytest.importorskip("torch")
from cfperf.search import map_weights, refresh_batch_norm  # noqa: E402

nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")
sizes = st.integers(1, 5)
growth = st.integers(0, 3)


def network(width, kernel):
    return nn.Sequential(
        nn.Conv2d(2, width, kernel, padding="same"),
        nn.BatchNorm2d(width),
        nn.ReLU(),
        nn.Conv2d(width, width, kernel, padding="same"),
        nn.Tanh(),
        nn.Conv2d(width, 3, kernel, padding="same"),
    ).double()


def trained(width, kernel):
    torch.manual_seed(0)
    teacher = network(width, kernel)
    nn.init.normal_(teacher[1].weight)
    nn.init.normal_(teacher[1].bias)
    teacher(3 * batch() + 1)
    return teacher.eval()


def batch():
    return torch.randn(4, 2, 6, 7, dtype=torch.float64)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(sizes, sizes, sizes, growth, growth, growth)
def test_growing_keeps_the_function_and_shrinking_undoes_it(width, rows, columns, a, b, c):
    teacher = trained(width, (rows, columns))
    large, again = network(width + a, (rows + b, columns + c)), network(width, (rows, columns))
    map_weights(teacher, large)
    inputs = batch()
    torch.testing.assert_close(large.eval()(inputs), teacher(inputs))
    map_weights(large, again)
    torch.testing.assert_close(again.state_dict(), teacher.state_dict(), rtol=0, atol=0)


def test_every_new_weight_learns():
    student = network(5, 5)
    map_weights(trained(2, 3), student)
    optimizer = torch.optim.SGD(student.parameters(), 0.1)
    for _ in range(2):
        optimizer.zero_grad()
        student(batch()).square().mean().backward()
        optimizer.step()
    assert all((student[layer].weight.grad != 0).all() for layer in (0, 3, 5))


def test_kernels_are_cut_at_their_centres_and_channels_from_the_first():
    teacher, student = nn.Conv2d(4, 4, 7), nn.Conv2d(3, 2, (3, 1))
    assert map_weights(teacher, student) == ["weight", "bias"]
    assert torch.equal(student.weight, teacher.weight[:2, :3, 2:5, 3:4])
    assert torch.equal(student.bias, teacher.bias[:2])


def test_papers_fill_is_one_wherever_the_teacher_has_no_weight():
    teacher, student = nn.Conv2d(2, 2, 1), nn.Conv2d(3, 4, 3)
    map_weights(teacher, student, fill=1)
    expected = torch.ones(4, 3, 3, 3)
    expected[:2, :2, 1:2, 1:2] = teacher.weight
    assert torch.equal(student.weight, expected)


def test_layers_that_the_teacher_lacks_keep_their_weights_unless_renamed():
    teacher, student = (nn.Sequential(*(nn.Linear(2, 2) for _ in range(n))) for n in (1, 2))
    initial = student[1].weight.clone()
    assert map_weights(teacher.state_dict(), student) == ["1.weight", "1.bias"]
    assert torch.equal(student[1].weight, initial)
    assert map_weights(teacher, student, source=lambda name: "0" + name[1:]) == []
    assert torch.equal(student[1].weight, teacher[0].weight)


def test_batch_norm_gets_the_statistics_of_the_smaller_network():
    student, inputs = network(2, 1).eval(), batch()
    map_weights(trained(4, 5), student)
    refresh_batch_norm(student, lambda: student(inputs))
    torch.testing.assert_close(student[1].running_mean, student[0](inputs).mean((0, 2, 3)))
    torch.testing.assert_close(student[1].running_var, student[0](inputs).var((0, 2, 3)))
    assert (student[1].momentum, student.training) == (0.1, False)
