"""Notes for the user go through this logger. Warnings reach standard error with no set-up."""

import logging

log = logging.getLogger("centile")
