"""Penalised Newton fits of many measures that share a design. This layer sees arrays only."""
