from typing import Any

from .errors import ExportError


def import_cloudpickle(user: str, extra: str) -> Any:
    """It pickles functions that have no name to import them by."""
    try:
        import cloudpickle
    except ImportError as error:
        raise ExportError(f"{user} needs cloudpickle: pip install 'mlir-prof[{extra}]'") from error
    return cloudpickle
