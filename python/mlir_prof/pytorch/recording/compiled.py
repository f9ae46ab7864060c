from .recorder import Recorder


def record_compiled_kernels(recorder: Recorder) -> None:
    pass
