"""Operations that are spelled with other ops, once for every bridge."""
