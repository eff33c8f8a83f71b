"""A checked run equals a plain run: results, random state, exceptions, and warnings with their lines."""

import copy
import io
import pickle
import threading
import traceback
import warnings
from collections import Counter

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode
from torch.utils._device import DeviceContext
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, Dataset

import gradwidget
from tests.training import batch, norms_by_iteration, small_model, torch_state, train

SCENARIOS = []


def scenario(function):
    SCENARIOS.append(function)
    return function


def state(model):
    return [(p.tolist(), None if p.grad is None else p.grad.tolist()) for p in model.parameters()]


def trained(model, steps=6):
    train(model, steps)
    return state(model)


@scenario
def dropout_and_batch_norm():
    return trained(nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 2)))


@scenario
def transformer_fast_path():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2).eval()
    x, padding = torch.randn(3, 5, 8), torch.arange(5) >= torch.tensor([[5], [3], [2]])
    with torch.no_grad():
        attention = encoder.layers[0].self_attn(x, x, x)[0]
        return encoder.forward(x, src_key_padding_mask=padding).tolist(), attention.tolist()


@scenario
def warnings_from_several_lines():
    x = torch.randn(3, 1, requires_grad=True)
    for _ in range(2):
        torch.tensor(x)
        torch.tensor(x)
        F.mse_loss(x, torch.zeros(3))
        nn.MSELoss()(x, torch.zeros(3))
        F.softmax(x)
        nn.Softmax()(x)
        assert (x * 2).grad is None
        x.std(dim=1)


@scenario
def error_in_an_op():
    small_model()(torch.zeros(2, 5))


@scenario
def error_in_a_python_op():
    F.cross_entropy(torch.zeros(2, 3), torch.zeros(5, dtype=torch.long))


@scenario
def error_in_backward():
    torch.ones(1).sum().backward()


@scenario
def error_in_a_step_then_more_training():
    model = small_model()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    with pytest.raises(ZeroDivisionError):
        optimizer.step(lambda: 1 / 0)
    return trained(model)


@scenario
def unsupported_operands():
    x = torch.ones(2)
    return x == None, x.__add__("text"), hasattr(x, "detach"), torch.Tensor.detach.__name__  # noqa: E711


def compiled_run(**options):
    torch.compiler.reset()
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph.code)
        return graph.forward

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = small_model()

        def forward(self, x):
            with torch.no_grad():
                shift = self.body(x).mean()
            if not options:
                x = x * x.sum().item()
            return self.body(x) - shift + self.body[2].bias.data.detach()

    return trained(torch.compile(Net(), backend=backend, **options)), graphs


@scenario
def compile_fullgraph():
    return compiled_run(fullgraph=True)


@scenario
def compile_with_graph_breaks():
    return compiled_run()


@scenario
def compile_with_aot_autograd():
    torch.compiler.reset()
    return trained(torch.compile(small_model(), backend="aot_eager", fullgraph=True))


@scenario
def compiled_training_step():
    torch.compiler.reset()
    model = small_model()
    optimizer = torch.optim.Adam(model.parameters())

    @torch.compile(backend="eager")
    def step(x, y):
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()

    for _ in range(2):
        step(*batch())
    return state(model)


class Scriptable(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention, self.head = nn.MultiheadAttention(4, 2), nn.Linear(4, 2)

    def forward(self, x):
        with torch.no_grad():
            scale = x.abs().mean().item()
        return self.head(self.attention(x, x, x)[0] * scale + torch.tensor(1.0) + x.detach())


@scenario
def torchscript():
    traced = torch.jit.trace(small_model(), torch.zeros(1, 4))
    return trained(torch.jit.script(Scriptable())), trained(traced), traced.code


@scenario
def export_and_fx():
    class Net(nn.Linear):
        def forward(self, x):
            with torch.no_grad():
                shift = x.mean()
            return super().forward(x).detach() + shift

    exported = torch.export.export(Net(4, 2), (torch.zeros(1, 4),))
    return exported.graph_module.code, torch.fx.symbolic_trace(small_model()).code


@scenario
def tensor_subclass():
    seen = []

    class Logged(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            seen.append((func.__name__, func in HANDLED))
            return super().__torch_function__(func, types, args, kwargs)

    x = torch.randn(3, 4).as_subclass(Logged)
    for _ in range(2):
        loss = small_model()(x).sum()
        loss.backward()
        loss.detach().item(), loss.data, loss > 0, float(loss.detach())
    return seen, type(loss).__name__


HANDLED = (torch.Tensor.detach, torch.Tensor.item, torch.Tensor.backward, torch.Tensor.data.__get__)


class CountsCalls(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.calls = Counter()

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.calls[func.__name__] += 1
        return func(*args, **(kwargs or {}))


class CountsKernels(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = Counter()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.calls[str(func)] += 1
        return func(*args, **(kwargs or {}))


@scenario
def other_modes():
    model = small_model()
    with CountsCalls() as functions:
        train(model, 8)
    with CountsKernels() as kernels:
        train(model, 8)
    with torch.device("cpu"):
        train(model, 8)
    with DeviceContext("cpu"):  # what `set_default_device` enters; torch 2.8 cannot undo that call
        train(model, 8)
    with torch.device("meta"):
        nn.Linear(4, 2)(torch.zeros(1, 4)).sum().backward()
    return functions.calls, kernels.calls, state(model)


@scenario
def threads():
    model, results = small_model(), []
    worker = threading.Thread(target=lambda: results.append(trained(model)))
    worker.start()
    worker.join()
    return results, trained(model)


class ReportsWorkerState(Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return torch.randn(4), torch._C._len_torch_function_stack(), "detach" in vars(torch.Tensor)


@scenario
def data_loader_workers():
    loader = DataLoader(ReportsWorkerState(), 2, num_workers=1, multiprocessing_context="fork")
    return [[part.tolist() for part in item] for item in loader]


@scenario
def pickling_and_copying_mid_run():
    model = small_model()
    train(model)
    saved = io.BytesIO()
    torch.save(model, saved)
    twins = copy.deepcopy(model), pickle.loads(pickle.dumps(model))
    return [trained(twin) for twin in twins], len(saved.getvalue()), [vars(p) for p in model.parameters()]


@scenario
def swapping_tensors():
    model = small_model()
    train(model)
    torch.__future__.set_swap_module_params_on_conversion(True)
    try:
        model.double().float().load_state_dict(small_model().state_dict())
    finally:
        torch.__future__.set_swap_module_params_on_conversion(False)
    return trained(model)


@scenario
def function_transforms():
    model, (x, _) = small_model(), batch()
    weights = dict(model.named_parameters())

    def loss(weights, x):
        return torch.func.functional_call(model, weights, (x,)).square().sum()

    per_sample = torch.func.vmap(torch.func.grad(loss), (None, 0))(weights, x)
    jacobian = torch.autograd.functional.jacobian(model, x[0], vectorize=True)
    _, pull_back = torch.func.vjp(model, x)
    return per_sample["0.bias"].tolist(), jacobian.tolist(), pull_back(torch.ones(16, 2))[0].tolist()


@scenario
def nested_random_and_compiled_transforms():
    model, (x, _), func = small_model(), batch(), torch.func

    def noisy(row):
        return nn.functional.dropout(model(row).clone().mul_(2)).square().sum()

    def smooth(row):
        return model(row).square().sum()

    with torch.no_grad():
        without_graph = func.vmap(func.grad(noisy), randomness="different")(x)
    curvature = func.vmap(func.hessian(smooth))(x)
    curvature.sum().backward()
    results = [without_graph, curvature, model[0].weight.grad, func.jvp(model, (x,), (x,))[1]]
    results.append(func.grad(func.functionalize(smooth))(x))
    results.append(torch.compile(func.grad(smooth), backend="eager", fullgraph=True)(x))
    return [(result.tolist(), result.requires_grad) for result in results]


@scenario
def error_in_a_transform():
    torch.func.vmap(lambda row: row.sum().item())(torch.ones(2, 3))


@scenario
def hooks_and_checkpoints_run_as_often():
    model, calls = small_model(), Counter()
    model[0].register_forward_hook(lambda *_: calls.update(["forward"]))
    model[0].weight.register_hook(lambda _: calls.update(["gradient"]))
    with torch.autograd.graph.saved_tensors_hooks(lambda t: t, lambda t: calls.update(["unpack"]) or t):
        for reentrant in (True, False):
            x = torch.randn(2, 4, requires_grad=True)
            (checkpoint(model, x, use_reentrant=reentrant).sum().sqrt() * torch.nan).backward()
    return calls


@scenario
def anomaly_detection():
    with torch.autograd.set_detect_anomaly(True), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it prints the forward stack, which passes through the trace
        (torch.zeros(1, requires_grad=True).sqrt() * 0).backward()


@scenario
def unusual_tensors():
    nested = torch.nested.nested_tensor([torch.ones(2), torch.ones(3)], requires_grad=True)
    jagged = torch.nested.nested_tensor([torch.ones(2, 4), torch.ones(3, 4)], layout=torch.jagged)
    sparse = torch.eye(3).to_sparse().requires_grad_()
    torch.nested.to_padded_tensor(nested * 2, 0.0).sum().backward()
    nn.Linear(4, 2)(jagged).values().sum().backward()
    torch.sparse.mm(sparse, torch.ones(3, 0)).sum().backward()
    quantized = torch.quantize_per_tensor(torch.ones(2), 0.1, 0, torch.qint8)
    return (
        sparse.grad.to_dense().tolist(),
        quantized.dequantize().tolist(),
        torch.eye(2).to_sparse_csr().sum().item(),
    )


@scenario
def captured_locals():
    def build(width=4):
        settings = locals()
        layer = nn.Linear(width, 2)
        return sorted(settings), layer

    return build()[0]


def outcome(function):
    torch.manual_seed(0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        try:
            result, error = function(), None
        except Exception as raised:
            result, error = None, raised
    shown = [(w.category, str(w.message), w.filename, w.lineno) for w in caught]
    return result, error, shown, torch.get_rng_state().tolist()


@pytest.mark.parametrize("trace", ["all", "auto"])
@pytest.mark.parametrize("function", SCENARIOS, ids=lambda function: function.__name__)
def test_a_checked_run_equals_a_plain_one(function, trace, sampled):
    outcome(function)  # so that warnings which torch gives once in a process are behind us
    expected, expected_error, *expected_rest = outcome(function)
    before = torch_state()
    with gradwidget.watch(trace=trace):
        result, error, *rest = outcome(function)
    assert torch_state() == before
    assert repr(error) == repr(expected_error)
    assert (result, rest) == (expected, expected_rest)


@pytest.mark.parametrize(
    "function", [error_in_an_op, error_in_a_python_op, error_in_backward, error_in_a_transform]
)
def test_a_traceback_has_the_same_frames(function):
    def frames(caught):
        return [
            (frame.filename, frame.lineno) for frame in traceback.extract_tb(caught.value.__traceback__)[1:]
        ]

    with pytest.raises(Exception) as plain:
        function()
    with pytest.raises(plain.type) as checked, gradwidget.watch():
        function()
    assert frames(checked) == frames(plain)


def test_nested_blocks_both_record():
    model, before = small_model(), torch_state()
    with gradwidget.watch() as outer:
        first = train(model, 2)
        with gradwidget.watch() as inner:
            second = train(model, 3)
        third = train(model, 1)
    assert torch_state() == before
    assert norms_by_iteration(inner) == second
    assert norms_by_iteration(outer) == first + second + third
    assert not outer.findings and not inner.findings


def test_a_mode_that_outlives_the_block_stays():
    mode = CountsCalls()
    with gradwidget.watch():
        mode.__enter__()
    try:
        assert torch.overrides._get_current_function_mode_stack() == [mode]
    finally:
        mode.__exit__(None, None, None)
