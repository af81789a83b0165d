"""The fitted forms that methods produce, and their maps to z. This layer sees arrays only."""
