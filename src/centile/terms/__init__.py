"""Terms, their bases and penalties, and the formula parser. This layer sees arrays only."""
