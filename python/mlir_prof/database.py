from .programs import PathLike, format_flags, run_program


def import_gemm_table(table: PathLike, device: str, db: PathLike | None = None) -> None:
    """Stores a CSV table of matmuls' times, for `measure(device=device, db=db)`."""
    run_program("prof-db", "import", table, *format_flags(device=device, db=db))
