"""Shares in words, with enough digits to tell a rare thing from one that never happens."""

import math


def percent(share: float, is_signed: bool = False) -> str:
    """Two digits of the share or, near 100%, one of what it lacks: 27%, 1.4%, 0.24% and 99.8%."""
    is_nearly_all = 0.99 < abs(share) < 1
    nearest = (1 - abs(share) if is_nearly_all else abs(share)) * 100
    digits = 1 - is_nearly_all - math.floor(math.log10(nearest)) if nearest > 5e-4 else 0
    digits = min(max(digits, 0), 3)
    return f"{share:{'+' * is_signed}z.{digits}%}"
