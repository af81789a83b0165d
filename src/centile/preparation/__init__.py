"""Steps learnt on the reference and applied unchanged to anyone. This layer sees arrays only."""
