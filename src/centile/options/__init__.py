"""Every option, declared once: its name, type, default and help.

The public functions, the commands and the help of both all derive from these classes. This package
imports nothing heavy, so that `centile --help` is quick.
"""

# ruff: noqa: F403 (a list of the names would declare each class twice)
from centile.options.analysing import *
from centile.options.applying import *
from centile.options.base import *
from centile.options.fitting import *
from centile.options.kinds import *
from centile.options.reading import *
from centile.options.running import *
