"""The tokens of ListOps."""

# A token's id is its index + 1; 0 is padding.
TOKENS = (*"0123456789", "[MIN", "[MAX", "[MED", "[SM", "]")
ZERO, MIN, MAX, MED, SM, CLOSE = (TOKENS.index(token) + 1 for token in ("0", "[MIN", "[MAX", "[MED", "[SM", "]"))
