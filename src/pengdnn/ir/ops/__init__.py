"""Operations that no rule looks into. Each file has one's op, and the function that builds it."""
