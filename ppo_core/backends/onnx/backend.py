"""The ONNX Runtime backend, for small networks on the CPU.

On those, torch's dispatch cost is nearly all of a step's time. The step is traced once, autograd's
operations included, and ONNX Runtime repeats the graph.
"""

import onnxruntime

from ppo_core.backends.base import Runner, Step
from ppo_core.backends.onnx.numpy_runner import compile_to_numpy
from ppo_core.backends.onnx.tracer import trace_to_onnx

onnxruntime.disable_telemetry_events()  # for a program that loaded it before this package


class OnnxBackend:
    name = "onnx"

    def __init__(self, thread_count: int) -> None:
        self._thread_count = thread_count

    def compile_step(self, step: Step) -> Runner:
        inputs = {f"input_{index}": tensor for index, tensor in enumerate(step.inputs)}
        outputs = {f"output_{index}": tensor for index, tensor in enumerate(step.outputs)}
        model = trace_to_onnx(step.function, inputs, list(outputs))
        arrays = {name: tensor.detach().numpy() for name, tensor in (inputs | outputs).items()}
        if run_with_numpy := compile_to_numpy(model, arrays):
            return run_with_numpy

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self._thread_count
        options.log_severity_level = 3
        options.enable_mem_reuse = False  # Faster: the memory pattern already shares buffers.
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )
        buffers = {
            name: onnxruntime.OrtValue.ortvalue_from_numpy(array)
            for name, array in arrays.items()
            if array.size
        }
        binding = session.io_binding()
        for graph_input in model.graph.input:
            binding.bind_ortvalue_input(graph_input.name, buffers[graph_input.name])
        for name in outputs:
            binding.bind_ortvalue_output(name, buffers[name])

        # The Python wrapper's checks for WebGPU would be a sixth of a policy step's time.
        run_session, bound_values = session._sess.run_with_iobinding, binding._iobinding

        # The default argument keeps the session and the bound memory alive.
        def run_step(_owners: object = (session, binding, buffers)) -> None:
            run_session(bound_values, None)

        return run_step
