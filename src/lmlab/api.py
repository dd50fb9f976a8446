"""lmlab from Python. The command line only calls what is here.

Each name is imported on first use, so that nothing waits for torch or DVC without need.
"""

lazy from lmlab.core.errors import LabError as LabError
lazy from lmlab.lab.catalogue import load as load
lazy from lmlab.lab.checking import check as check
lazy from lmlab.lab.compare import compare as compare
lazy from lmlab.lab.pipeline.status import clean as clean
lazy from lmlab.lab.pipeline.status import problems as problems
lazy from lmlab.lab.repro import repro as repro
lazy from lmlab.lab.runs.cluster import join_cluster as join_cluster
lazy from lmlab.lab.scaffold.create import init as init
lazy from lmlab.lab.scaffold.upgrade import upgrade as upgrade
lazy from lmlab.lab.sizing import optimal_size as optimal_size
lazy from lmlab.lab.sizing import size as size
lazy from lmlab.lab.train import train as train
lazy from lmlab.lab.trying.ideas import try_ideas as try_ideas
lazy from lmlab.models.model import Model as Model
lazy from lmlab.models.modules import from_module as from_module
