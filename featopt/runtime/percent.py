"""Shares in words, with enough digits to tell a rare thing from one that never happens."""

import math


def percent(share: float, is_signed: bool = False) -> str:
    """Two digits of the share or, near 100%, of what it lacks: 27%, 1.4%, 0.24% and 99.76%."""
    nearest = min(abs(share), abs(1 - abs(share)) if abs(share) > 0.99 else 1) * 100
    digits = 0 if not nearest > 5e-4 else min(max(1 - math.floor(math.log10(nearest)), 0), 3)
    return f"{share:{'+' * is_signed}z.{digits}%}"
