"""Creates the ONNX Runtime session for every ONNX model that the project runs."""

from pathlib import Path

import onnxruntime


def open_session(
    model: Path | bytes, *, thread_count: int = 1, release_memory: bool = False, prepack: bool = True
) -> onnxruntime.InferenceSession:
    """Returns a CPU inference session for `model`, which is an ONNX file's path or content.

    The default is one thread, because the host PC has other work and idle pool threads busy-wait. With
    `release_memory`, the session frees its 10 MB of working memory after each inference. With `prepack`, it keeps a
    second, prepacked copy of the weights.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.log_severity_level = 4
    options.enable_cpu_mem_arena = not release_memory
    options.enable_mem_pattern = not release_memory
    options.add_session_config_entry("session.disable_prepacking", "0" if prepack else "1")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
