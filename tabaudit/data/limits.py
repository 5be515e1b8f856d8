"""How large a file may be. Beyond this, reading alone would exhaust an ordinary machine."""

from tabaudit.errors import AuditError

MAX_BYTES, MAX_ROWS, MAX_COLUMNS = 2 * 1024**3, 5_000_000, 5_000


def require_size(*, size: int = 0, rows: int = 0, columns: int = 0) -> None:
    checks = (
        ("bytes", size, MAX_BYTES),
        ("rows", rows, MAX_ROWS),
        ("columns", columns, MAX_COLUMNS),
    )
    for what, count, limit in checks:
        if count > limit:
            raise AuditError(
                f"The file has more than the limit of {limit:,} {what}. Give a part of it."
            )
